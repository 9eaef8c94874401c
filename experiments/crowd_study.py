"""Simulate, ingest and analyse a crowd study, with no data and no account.

python experiments/crowd_study.py [--out DIR]
"""

import random
from itertools import accumulate, pairwise
from pathlib import Path
from tempfile import mkdtemp
from typing import Annotated

import typer

from data_adapters.annotation import Annotation, Section
from data_adapters.labels.writing import write_annotation
from orchestrator.cli.crowd import collection, design, results
from orchestrator.common.privacy import disable_telemetry

SECTION_LABELS = (
    "intro",
    "verse",
    "chorus",
    "verse",
    "chorus",
    "bridge",
    "inst",
    "chorus",
    "outro",
)


def write_synthetic_labels(directory: Path, count: int, seed: int = 0) -> None:
    """Write label files for `count` synthetic songs of about 3 minutes. No audio is needed."""
    rng = random.Random(seed)
    directory.mkdir(parents=True)
    for number in range(1, count + 1):
        durations_s = [rng.uniform(10, 32) for _ in SECTION_LABELS]
        boundaries_s = [round(time_s, 2) for time_s in accumulate(durations_s, initial=0)]
        sections = [
            Section(*span, label)
            for span, label in zip(pairwise(boundaries_s), SECTION_LABELS, strict=True)
        ]
        write_annotation(
            Annotation.from_sections(sections), directory / f"Synthetic song {number:02}.lab"
        )


def main(
    output_directory: Annotated[
        Path, typer.Option("--out", help="Each run creates a new study in this directory.")
    ] = Path("~/musfa-runs"),
) -> None:
    """Simulate, ingest and analyse a crowd study, with no data and no account."""
    disable_telemetry()
    output_directory.expanduser().mkdir(parents=True, exist_ok=True)
    study_directory = Path(mkdtemp(prefix="crowd-study-", dir=output_directory.expanduser()))
    write_synthetic_labels(study_directory / "songs", 10)
    design.run_simulate(study_directory / "songs", study_directory, target_f=0.75)
    collection.run_ingest([study_directory / "batch.csv"], study_directory)
    results.run_analyze(study_directory)


if __name__ == "__main__":
    typer.run(main)
