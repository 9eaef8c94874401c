"""Analysis and evaluation of many files: discovery, worker processes and outputs."""
