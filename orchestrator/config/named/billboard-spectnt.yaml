# The excerpt comparison of `billboard`, with SpecTNT at the paper's size and loss weights.
# The training keys are those of `billboard`.
extends: billboard
only: [few, few+excerpts, all]
network: {name: spectnt}
