# Compares fine-tuning with training from scratch on the corpus `jamendo`; see docs/fine-tuning.md.
corpora: [jamendo]
tests: {jamendo: 4}
validation: {share: 0.2}
baseline: shipped
systems:
  shipped: {init_from: shipped, freeze: all}
  fine-tuned: {init_from: shipped}
  from scratch: &from_scratch
    features: chroma
    network: {name: whole_song, members: 1, tempos: [1]}
    training:  # as in `whole-song`, for 240 steps
      {epochs: 2, steps_per_epoch: 120, batch: 1, optimiser: muon, learning_rate: 0.004,
       schedule: one_cycle, weight_decay: 0.2, average: 0.98, clip: 1}
  from scratch + whisper:
    <<: *from_scratch
    features: [chroma, hf/openai/whisper-tiny]
    versus: from scratch
