# The effect of the fraction of excerpts that training uses.
extends: billboard
song_share: 0.2
excerpts: {per_song: 2}
systems: {}
axes:
  excerpts.share: [0, 0.25, 0.5, 1]
seeds: [0, 1, 2]
baseline: excerpts.share=0
