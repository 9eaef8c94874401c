"""Time each area of musfa against a baseline. A ratio above 1 means that musfa is faster.

python experiments/benchmark.py [--json] [AREA ...]
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from tabulate import tabulate

DEFAULT_AREAS = (
    "training",
    "commands",
    "analyzer",
    "data",
    "features",
    "labels",
    "scale",
    "crowd",
    "results",
    "orchestration",
    "jobs",
    "gpu",
    "gpu_sharing",
)
OPTIONAL_AREAS = ("parity", "billboard")  # run only when named, since they train for minutes
ROOT = Path(__file__).resolve().parent.parent


def run_area(area: str) -> dict[str, dict]:
    """Run `area` in a new process, which isolates its memory and settings. Return its results."""
    print(f"Timing {area}", file=sys.stderr)
    with tempfile.TemporaryDirectory() as work_directory:
        command = [sys.executable, "-m", "experiments.benchmarks", area, work_directory]
        subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=True)
        return json.loads(Path(work_directory, "results.json").read_text())


def main() -> None:
    """Run the areas named on the command line, and print a table or JSON."""
    area_names = ", ".join(DEFAULT_AREAS + OPTIONAL_AREAS)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("areas", nargs="*", metavar="AREA", help=area_names)
    parser.add_argument("--json", action="store_true", help="print one JSON document")
    arguments = parser.parse_args()
    if unknown := set(arguments.areas) - {*DEFAULT_AREAS, *OPTIONAL_AREAS}:
        parser.error(f"there is no area {min(unknown)}: choose from {area_names}")
    results = {
        name: result
        for area in arguments.areas or DEFAULT_AREAS
        for name, result in run_area(area).items()
    }
    if arguments.json:
        print(json.dumps(results, indent=1))
    else:
        columns = ("ratio", "required", "seconds", "baseline_seconds", "peak_mb")
        rows = [(name, *map(result.get, columns)) for name, result in results.items()]
        print(tabulate(rows, ("", *columns), floatfmt=".3g"))


if __name__ == "__main__":
    main()
