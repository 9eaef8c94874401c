"""Corpus readers, their registry, and downloads."""
