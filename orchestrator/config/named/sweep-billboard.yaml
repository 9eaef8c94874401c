# Sweeps chunk length and excerpt padding on Billboard, with 480 training steps per run.
extends: billboard
seeds: []
systems:
  few+excerpts: {song_share: 0.2, excerpts: {per_song: 2}}
training: {epochs: 1, steps_per_epoch: 480}
sweep:
  space:
    chunk_s: [12, 24, 48]
    excerpts.padding_s: [[2, 6], [8, 12]]
    excerpts.min_length_s: [12]
