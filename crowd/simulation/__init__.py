"""Simulated studies, and estimates that are computed from them."""
