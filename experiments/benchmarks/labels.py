"""Reading, converting and scoring synthetic labels, against mir_eval's loaders and scoring."""

import random
import sys
from functools import partial
from itertools import accumulate, pairwise
from pathlib import Path

import mir_eval
import numpy as np

import musfa
from data_adapters.annotation import CLASSES, Annotation, Section
from data_adapters.labels.writing import write_annotation
from experiments.benchmarks.common.measurement import (
    MUSFA,
    compare_costs,
    measure_call,
    measure_command,
)

SECTION_COUNTS = {"small": 10, "large": 4000}  # a song, and a recording of about 22 hours
SONG_COUNTS = {"small": 1, "large": 100}
CONVERSION_SCRIPT = """
import sys, mir_eval
for (start, end), label in zip(*mir_eval.io.load_labeled_intervals(sys.argv[1])):
    print(start, end, label, sep="\\t")
"""


def draw_sections(seed: int, section_count: int, duration_s: float) -> list[Section]:
    """Return consecutive sections with random classes that last `duration_s` seconds in all."""
    rng = random.Random(seed)
    edges = list(accumulate((rng.uniform(1, 3) for _ in range(section_count)), initial=0.0))
    edges_s = [round(edge / edges[-1] * duration_s, 3) for edge in edges]
    return [Section(*span, rng.choice(CLASSES)) for span in pairwise(edges_s)]


def measure_reading(path: Path, size: str) -> dict[str, dict]:
    """Time `musfa.read_labels` and `musfa data convert` on a file of that size."""
    section_count = SECTION_COUNTS[size]
    sections = draw_sections(0, section_count, 20 * section_count)
    write_annotation(Annotation.from_sections(sections), path)
    read_cost = measure_call(partial(musfa.read_labels, path), 5)
    load_cost = measure_call(partial(mir_eval.io.load_labeled_intervals, str(path)), 5)
    commands = [MUSFA, "data", "convert", path], [sys.executable, "-c", CONVERSION_SCRIPT, path]
    convert_cost, script_cost = map(measure_command, commands)
    return {
        f"musfa.read_labels, {size}": compare_costs(read_cost, load_cost),
        f"musfa data convert, {size}": compare_costs(convert_cost, script_cost),
    }


def measure_evaluation(size: str) -> dict[str, dict]:
    """Time `musfa.evaluate` on lists in memory against `mir_eval.segment.evaluate`."""
    references, estimates = (
        {str(song): draw_sections(2 * song + side, 10, 200) for song in range(SONG_COUNTS[size])}
        for side in (0, 1)
    )

    def split_columns(sections: list[Section]) -> tuple[np.ndarray, list[str]]:
        return np.array([section[:2] for section in sections]), [s.label for s in sections]

    def evaluate_with_mir_eval() -> None:
        for name, reference in references.items():
            mir_eval.segment.evaluate(*split_columns(reference), *split_columns(estimates[name]))

    measured = measure_call(partial(musfa.evaluate, references, estimates), 2)
    baseline = measure_call(evaluate_with_mir_eval, 2)
    return {f"musfa.evaluate in memory, {size}": compare_costs(measured, baseline)}


def run_benchmarks(work_directory: Path) -> dict[str, dict]:
    """Run each comparison on a small and a large input."""
    results: dict[str, dict] = {}
    for size in SECTION_COUNTS:
        results |= measure_reading(work_directory / f"{size}.lab", size) | measure_evaluation(size)
    return results
