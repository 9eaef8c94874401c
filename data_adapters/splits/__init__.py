"""Duplicate detection, cross-validation folds, hold-out splits and excerpts."""
