# The default model of `musfa analyze`: the shipped chroma model, corrected by vocal activity and
# word repetition. The corpora in --data are recordings whose labels cover all of their sung time.
corpora: all
init_from: shipped
features: [chroma, voice]
network:
  name: vocal
  unlabelled_weight: 3
  detector_penalty: 0.01
  activity_offset: 0.25
  activity_weight: 4
  change_weight: 0
# Validation sees only sung time, so it cannot measure the gain on instrumental time.
fine_tuning: {distillation: 0, new_weight_factor: 1, start_is_candidate: false}
training: {epochs: 1, steps_per_epoch: 120, batch: 1, learning_rate: 0.02, clip: null}
