# For `musfa train`: the model included in the package, trained on all of Billboard.
extends: whole-song
validation: {share: 0.06}  # these songs also calibrate the confidences
training: {steps_per_epoch: 12000, average: 0.9985}
