"""Readers and writers for the file formats that hold answers."""
