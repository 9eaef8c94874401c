"""Update values.json: `python -m tests.golden.record`.

It records new cases, new keys, and the cases of a component whose version was incremented. It
refuses any other change of a value, and then writes nothing.
"""

import json
import sys
import tempfile
from pathlib import Path

from tests.golden.cases import (
    CASES,
    VALUES_FILE,
    describe_unversioned_change,
    get_versions,
    is_record_current,
    read_recorded_cases,
)


def update_record(name, record):
    """Return the up-to-date record of the case `name`; exit if it changed without a version."""
    with tempfile.TemporaryDirectory() as directory:
        actual = CASES[name].compute(Path(directory))
    if message := describe_unversioned_change(name, actual, record):
        sys.exit(message)
    if is_record_current(name, actual, record):
        return record
    print(f"Recording {name}")
    return {"versions": get_versions(CASES[name]), "values": actual}


def main():
    """Write one line for each case, so that a diff shows which cases changed."""
    records = read_recorded_cases()
    lines = [
        f"{json.dumps(name)}: {json.dumps(update_record(name, records.get(name)))}"
        for name in CASES
    ]
    VALUES_FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()
