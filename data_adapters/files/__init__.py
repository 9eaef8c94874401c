"""File I/O: discovery, text and CSV, audio decoding and encoding, and atomic writes."""
