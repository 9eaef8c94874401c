"""From corpora to datasets, splits and cached features."""
