# The paper's 22 runs with a small SpecTNT on synthetic songs, which take minutes on a CPU.
extends: paper
synthetic: {songs: 24}
validation: {share: 0.15}
network:
  width: 32
  blocks: 1
  spectral_heads: 2
  temporal_heads: 2
  dropout: 0
  front_end: {channels: [8, 16, 16], harmonics: 2, bins_per_semitone: 1, pool_first: true}
training: {epochs: 3, steps_per_epoch: 80, batch: 8, learning_rate: 0.005, schedule: one_cycle, clip: 1}
# `only=[]` adds the paper's three other systems.
only: [MuSFA-24s, MuSFA-24s (HLSD), MuSFA-36s, MuSFA-36s (HLSD)]
systems.DSF + Scluster:
  network:
    width: 32
    embedding: 24
    windows: 64
    front_end: &tiny {channels: [8, 8], harmonics: 2, bins_per_semitone: 1, pool_first: true}
  training: {epochs: 1, batch: 2, learning_rate: 0.003}
systems.CNN-Chorus:
  network: {width: 32, layers: 5, front_end: *tiny}
  chunk_s: 24
  training: {epochs: 2, batch: 6, learning_rate: 0.003}
