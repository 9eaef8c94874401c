# Sweeps chunk length and excerpt padding on synthetic songs.
extends: demo
tests: {harmonix: 3}
systems:
  MuSFA (HLSD): {extra: [hlsd]}
sweep:
  space:
    chunk_s: [12, 24, 36]
    excerpts.padding_s: [[0, 4], [8, 12]]
    excerpts.min_length_s: [12]
