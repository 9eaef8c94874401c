"""Benchmarks by area. Each area's module defines `run_benchmarks(work_directory)`."""
