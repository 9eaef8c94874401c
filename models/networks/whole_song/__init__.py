"""The whole-song network. `network.py` is the entry point, and docs/model.md the overview.

A frame is one output step (0.186 s of chroma), and a row is four frames. A sequence is one song
at one tempo, as the input of one ensemble member. The `batch` axis below `network.py` counts
sequences.
"""
