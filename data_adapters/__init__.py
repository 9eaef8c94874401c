"""Data layer: annotations, audio, label files, corpora, splits and synthetic songs."""
