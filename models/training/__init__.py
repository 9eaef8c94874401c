"""The training loop, its data, and model selection."""
