"""The areas `gpu` and `gpu_sharing`. They import only torch, torchaudio and numpy."""
