# For `musfa train`: the shipped model, fine-tuned on every corpus in --data.
corpora: all
init_from: shipped
validation: {share: 0.2}
