"""`python -m experiments.benchmarks AREA [DIRECTORY]` prints one area's results as JSON.

DIRECTORY receives the working files and results.json. The default is a temporary directory.
"""

import argparse
import json
import tempfile
from importlib import import_module
from pathlib import Path

from orchestrator.common.privacy import disable_telemetry

# Every other area is the module of its name.
AREA_MODULES = {"gpu": "gpu.throughput", "gpu_sharing": "gpu.sharing"}

if __name__ == "__main__":
    disable_telemetry()
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("area")
    parser.add_argument("directory", nargs="?", type=Path)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = arguments.directory or Path(temporary_directory)
        directory.mkdir(parents=True, exist_ok=True)
        module_name = AREA_MODULES.get(arguments.area, arguments.area)
        results = import_module(f"experiments.benchmarks.{module_name}").run_benchmarks(directory)
        (directory / "results.json").write_text(json.dumps(results))
    print(json.dumps(results, indent=1))
