# Sweeps chunk length, excerpt padding and minimum excerpt length, at the paper's size and budget.
extends: paper
tests: {harmonix: 4}
systems:
  MuSFA (HLSD): {extra: [hlsd]}
sweep:
  space:
    chunk_s: [12, 24, 36, 48]
    excerpts.padding_s: [[2, 6], [8, 12], [16, 20]]
    excerpts.min_length_s: [15, 30]
