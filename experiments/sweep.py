"""Ray Tune over chunk length and the excerpts' padding. The same as `musfa sweep`."""

from orchestrator.cli.main import main

if __name__ == "__main__":
    main("sweep")
