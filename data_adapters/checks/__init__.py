"""Validation of corpora against their recordings, and its report."""
