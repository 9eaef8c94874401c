# The whole-song model on Billboard, in the same four folds as `billboard`.
corpora: [billboard]
tests: {billboard: 4}
opening_silence_s: 0.35  # as in `billboard`
features: chroma
network: {name: whole_song, details: true}
validation: {share: 0.04}
training:
  epochs: 1
  steps_per_epoch: 9000  # each step trains one of the three ensemble members
  batch: 1
  optimiser: muon
  learning_rate: 0.004
  schedule: one_cycle
  weight_decay: 0.2
  average: 0.998
  clip: 1
systems:
  whole song:
