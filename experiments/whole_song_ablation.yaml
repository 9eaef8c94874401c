# Ablation of the whole-song model: one member at full length, scored on validation songs.
extends: whole-song
folds: [0]
seeds: [0, 1, 2]
score_on: validation
validation: {share: 0.25}
network: {members: 1, tempos: [1], details: false}
training: {steps_per_epoch: 3000, average: 0.995}
baseline: one member
systems:
  one member:
  reduced: &reduced {network.sections: false, network.relative: false, network.key_change: false}
  no rearranging: {network.rearrange: false}
  details: {network.details: true}
  reduced with details: {<<: *reduced, network.details: true}
