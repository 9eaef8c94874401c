"""Networks that are decoded by spectral clustering."""
