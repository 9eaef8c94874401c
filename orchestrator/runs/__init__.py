"""Planning, execution and stored files of runs."""
