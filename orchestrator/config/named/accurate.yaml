# The model of `musfa analyze --model accurate`: the shipped model, corrected by vocal activity and
# word repetition. The corpora in --data are recordings whose labels cover all of their sung time.
corpora: all
init_from: shipped
features: [chroma, "hf/openai/whisper-tiny:2"]
network: {name: vocal, unlabelled_weight: 0.1}
# Validation sees only sung time, so it cannot measure the gain on instrumental time.
fine_tuning: {distillation: 0, new_weight_factor: 1, start_is_candidate: false}
training: {epochs: 1, steps_per_epoch: 120, batch: 1, learning_rate: 0.01, clip: null}
