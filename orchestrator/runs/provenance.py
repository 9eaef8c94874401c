"""run.json: what a run was trained from, and with which software."""

import platform
from importlib.metadata import version

from orchestrator.common.version_tags import get_version_tags
from orchestrator.runs.run import FORMAT_VERSION, Run

LIBRARIES = (
    "av",
    "librosa",
    "mir_eval",
    "numpy",
    "pytorch-metric-learning",
    "scikit-learn",
    "scipy",
    "soxr",
    "torch",
    "torchaudio",
)


def write_run_record(run: Run, device_type: str, worker_count: int) -> None:
    """Write the run.json of `run`, or add this process's environment to the existing file.

    A run can be resumed, or tested on other songs, after an upgrade or on other hardware. Each
    environment is therefore listed with the training step at which it started.
    """
    record = run.record_file.read_json() or {
        "format_version": FORMAT_VERSION,
        "training_id": run.training_id,
        "name": run.name,
        "identity": run.identity,
        "config": run.config.model_dump(mode="json"),
        "synthetic_data": run.synthetic,
        "songs": {
            "train": [song.key for song in run.train],
            "validation": [song.key for song in run.validation],
        },
        "environments": [],
    }
    tags = get_version_tags()
    environment = {
        "musfa": tags["musfa.version"],
        "commit": tags["mlflow.source.git.commit"],
        "uncommitted_changes": tags.get("musfa.uncommitted_changes") == "True",
        "python": platform.python_version(),
        "libraries": {name: version(name) for name in LIBRARIES},
        "device": device_type,
        "workers": worker_count,
    }
    environments = record["environments"]
    if not environments or not environment.items() <= environments[-1].items():
        environments.append({"first_step": run.read_saved_step(), **environment})
        run.record_file.write_json(record)
