# Measures on Billboard whether excerpts improve a model that has few fully labelled songs.
corpora: [billboard]
tests: {billboard: 4}
seeds: [0, 1, 2]
opening_silence_s: 0.35  # the median in Billboard's labels
features: chroma
# MuSFA's chunks and loss. For equal training time, this network scores above a small SpecTNT.
network: {name: cnn, width: 40, front_end: {channels: [8, 16]}, boundary_weight: 0.96}
training:
  epochs: 3
  steps_per_epoch: 1000
  batch: 8
  optimiser: muon
  learning_rate: 0.003
  schedule: one_cycle
  weight_decay: 0.1
  clip: 1
systems:
  few: {song_share: 0.2}
  few+excerpts: {song_share: 0.2, excerpts: {per_song: 2}, versus: few}
  all: {versus: few}
  Scluster: {network: {name: scluster}}
  DSF + Scluster:
    network: {name: dsf, front_end: {channels: [16]}, width: 24, windows: 64}
    training:
      {epochs: 2, steps_per_epoch: 400, batch: 2, learning_rate: 0.005, weight_decay: 0, clip: null}
    versus: Scluster
  CNN-Chorus:
    network: {name: cnn_chorus, front_end: {channels: [12, 16]}, width: 48, layers: 7}
    chunk_s: 96
    training: {epochs: 2, steps_per_epoch: 700, batch: 3, learning_rate: 0.003}
    versus: baseline
