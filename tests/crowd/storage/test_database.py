"""Studies that are read-only, corrupt or on a full disk."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from crowd.records import Song, StudyData
from crowd.storage.study import Study
from data_adapters.errors import InputError

FIXTURE_DIRECTORY = Path(__file__).parents[2] / "fixtures/crowd_v1/simulated"
# Root ignores permission bits unless it drops this capability.
UNPRIVILEGED_PREFIX = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []
READ_ONLY_SCRIPT = """
import json, sys
from pathlib import Path
from crowd.storage.study import Study
from data_adapters.errors import InputError
results = []
for directory in sys.argv[1:]:
    study = Study(Path(directory))
    data = study.read_snapshot()
    try:
        study.merge_data(data)
    except InputError as error:
        results.append([len(data.answers), "is read-only" in str(error)])
print(json.dumps(results))
"""


def test_read_only_v1_study_opens_with_all_answers_and_rejects_writes(tmp_path):
    answer_count = len(
        json.loads((FIXTURE_DIRECTORY / "expected/answers.json").read_text())["answers"]
    )
    closed, read_only_file, served = (
        shutil.copytree(FIXTURE_DIRECTORY, tmp_path / name)
        for name in ("closed", "file", "served #1?")
    )
    server_study = Study(served)
    server_study.connection.execute("INSERT INTO answers SELECT 0, id, 5 FROM clips LIMIT 1")
    # A backup of a running study, whose last answer is only in the write-ahead log.
    backup = shutil.copytree(served, tmp_path / "backup", ignore=shutil.ignore_patterns("*-shm"))
    for path in tmp_path.glob("*/study.sqlite*"):
        path.chmod(0o444)
    for directory in (closed, served, backup):
        directory.chmod(0o555)
    paths_before = set(tmp_path.rglob("*"))
    command = [sys.executable, "-c", READ_ONLY_SCRIPT, closed, read_only_file, served, backup]
    results = json.loads(subprocess.check_output([*UNPRIVILEGED_PREFIX, *command]))
    assert results == [[answer_count, True]] * 2 + [[answer_count + 1, True]] * 2
    assert set(tmp_path.rglob("*")) == paths_before


def test_merge_data_on_full_disk_raises_and_stores_nothing(study):
    before = list(study.connection.iterdump())
    study.connection.execute("PRAGMA max_page_count=1")  # SQLite raises it to the current size
    data = StudyData([Song(title="x" * 100_000)], study.read_clips())
    with pytest.raises(InputError, match="Free some disk space"):
        study.merge_data(data)
    assert list(study.connection.iterdump()) == before


@pytest.mark.parametrize("intact_fraction", [0, 0.5])
def test_read_snapshot_of_corrupt_database_raises(tmp_path, intact_fraction):
    content = (FIXTURE_DIRECTORY / "study.sqlite").read_bytes()
    intact_content = content[: int(len(content) * intact_fraction)]
    (tmp_path / "study.sqlite").write_bytes(intact_content.ljust(len(content), b"x"))
    with pytest.raises(InputError, match="is damaged"):
        Study(tmp_path).read_snapshot()
