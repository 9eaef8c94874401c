"""Synthetic songs and corpora for the demo, tests and benchmarks."""
