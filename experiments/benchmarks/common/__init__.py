"""Measurement functions, baselines and synthetic inputs that several areas share."""
