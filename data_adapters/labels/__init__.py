"""Conversion between label files and annotations."""
