"""MuSFA's Table 2: `ray job submit -- python experiments/paper_grid.py`. Also `musfa grid`."""

from orchestrator.cli.main import main

if __name__ == "__main__":
    main("grid")
