"""The commands that read stored results, on output directories with simulated scores."""

import sys
from itertools import pairwise, product
from pathlib import Path

import numpy as np
import pandas as pd

import musfa
from data_adapters.annotation import CLASSES, Annotation, Section
from data_adapters.track import Track
from experiments.benchmarks.common.measurement import (
    MUSFA,
    compare_costs,
    compare_with_limit,
    measure_call,
    measure_command,
)
from models.metrics import METRICS
from orchestrator.common.hashing import compute_digest
from orchestrator.common.storage import Location
from orchestrator.config.schema import GridConfig
from orchestrator.data.dataset import Dataset
from orchestrator.reporting.result_files import render_result_files
from orchestrator.reporting.scores import Row
from orchestrator.reporting.statistics import build_table
from orchestrator.runs.launches import Launch
from orchestrator.runs.publishing import LAUNCH_FILE

TABLE_LIMIT_S = 2
SEEDS = (0, 1, 2)
FOLD_COUNT = 4
SIZES = ((24, 2), (1000, 10))  # songs and systems
BASELINE_MEANS_SCRIPT = """
import sys, pandas as pd
print(pd.read_csv(sys.argv[1]).groupby(["test_set", "system"]).mean(numeric_only=True).to_html())
"""
BASELINE_SIZES_SCRIPT = """
import pathlib, sys
for run in pathlib.Path(sys.argv[1]).glob("runs/*"):
    print(run.name, sum(path.stat().st_size for path in run.iterdir()))
"""


def run_benchmarks(work_directory: Path) -> dict[str, dict]:
    """Time `table`, `report`, `runs` and `load_results` on a small and a large grid."""
    return {
        f"{name}, {song_count} songs and {system_count} systems": result
        for song_count, system_count in SIZES
        for name, result in _measure_grid(work_directory, song_count, system_count).items()
    }


def _measure_grid(work_directory: Path, song_count: int, system_count: int) -> dict[str, dict]:
    out = work_directory / str(song_count)
    run_id = _write_output_directory(Location.parse(out), song_count, system_count)
    songs_path = out / "grid/songs.csv"
    means = measure_command([sys.executable, "-c", BASELINE_MEANS_SCRIPT, songs_path])
    sizes = measure_command([sys.executable, "-c", BASELINE_SIZES_SCRIPT, out])
    table = measure_command([MUSFA, "table", "grid", "--out", out])
    results = {"musfa table": compare_with_limit(table, TABLE_LIMIT_S)}
    for name, arguments, baseline in (
        ("report --no-mlflow", ["grid"], means),
        ("report", ["grid"], means),
        ("runs list", [], sizes),
        ("runs show", [run_id], sizes),
        ("runs prune --yes", [], sizes),
    ):
        cost = measure_command([MUSFA, *name.split(), *arguments, "--out", out])
        results[f"musfa {name}"] = compare_costs(cost, baseline)
    results["musfa.load_results"] = compare_costs(
        measure_call(lambda: musfa.load_results("grid", out, per_song=True), repeats=3),
        measure_call(lambda: pd.read_csv(songs_path), repeats=3),
    )
    return results


def _write_output_directory(out: Location, song_count: int, system_count: int) -> str:
    """Write a grid's files, its runs, and as many unused runs. Return the id of a used run."""
    rng = np.random.default_rng(0)

    def draw_annotation() -> Annotation:
        times_s = [0.0, *np.sort(rng.uniform(0, 240, 11)).tolist(), 240.0]
        return Annotation.from_sections(
            Section(*span, CLASSES[rng.integers(len(CLASSES))]) for span in pairwise(times_s)
        )

    tracks = [
        Track("songs", str(index), f"Artist {index // 2}", "Title", None, (draw_annotation(),))
        for index in range(song_count)
    ]
    song_ids = {track.key: index for index, track in enumerate(tracks)}
    dataset = Dataset({"songs": tracks}, song_ids, {}, {}, synthetic=True)
    rows = [
        Row(
            "songs",
            f"system {index}",
            "system 0",
            [
                pd.DataFrame(rng.random((song_count, len(METRICS))), [*song_ids], [*METRICS])
                for _ in SEEDS
            ],
            predictions={seed: {key: draw_annotation() for key in song_ids} for seed in SEEDS},
        )
        for index in range(system_count)
    ]
    table = build_table(GridConfig(name="grid", corpora=("songs",), seeds=SEEDS), dataset, rows, [])
    for name, content in render_result_files(table, dataset, rows).items():
        (out / "grid" / name).write(content)

    used_runs = {}
    for row, fold, seed, is_used in product(rows, range(FOLD_COUNT), SEEDS, (True, False)):
        run_id = compute_digest(row.name, fold, seed, is_used)
        name = f"songs / {row.name} / fold {fold} / seed {seed}"
        scores = row.scores_by_seed[seed][fold::FOLD_COUNT].to_dict("index")
        result = {"best_epoch": 1, "setting": {}, "seconds": 1, "validation": {}, "test": scores}
        (out / f"runs/{run_id}/run.json").write_json(
            {"name": name, "songs": {"train": [*song_ids]}}
        )
        (out / f"runs/{run_id}/result-0.json").write_json(result)
        if is_used:
            used_runs[run_id] = [name]
    (out / "grid" / LAUNCH_FILE).write(Launch(used_runs, []).to_bytes())
    return min(used_runs)
