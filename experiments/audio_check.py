"""Check a model from audio: its scores on SALAMI's recordings, and whether other copies agree.

    python experiments/audio_check.py [--data ROOT] [--model FILE|NAME] [MORE_AUDIO ...]

Every SALAMI song with a recording is scored against its first annotator. These are test songs:
choose nothing by them. They, and any further recordings, are then analysed as WAV and as copies.
"""

import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import soundfile
import soxr
import typer
from tabulate import tabulate

import musfa
from data_adapters.common.progress import show_progress
from data_adapters.corpora.registry import read_corpus
from data_adapters.files import audio
from data_adapters.labels.rows import resolve_open_end
from models import metrics
from models.inference.analysis import Analysis, analyze_file
from models.inference.model import Model

RATE_HZ = 44100
TOLERANCE_S = 0.2


def write_copies(source: Path, directory: Path) -> Iterator[tuple[str, Path]]:
    """Yield the name and path of a WAV of `source`, then of each copy. All are mono."""
    samples = audio.load_audio(source, RATE_HZ)
    samples = samples * min(1, 0.95 / np.abs(samples).max())  # so that no copy clips
    mp3 = {"bitrate_mode": "CONSTANT", "compression_level": 0.67}  # 128 kbit/s
    for name, suffix, values, rate_hz, options in [
        ("WAV", ".wav", samples, RATE_HZ, {}),
        ("MP3", ".mp3", samples, RATE_HZ, mp3),
        ("20 dB quieter", ".wav", samples / 10, RATE_HZ, {}),
        ("48 kHz", ".wav", soxr.resample(samples, RATE_HZ, 48000), 48000, {}),
        ("16 kHz", ".wav", soxr.resample(samples, RATE_HZ, 16000), 16000, {}),
    ]:
        soundfile.write(directory / f"copy{suffix}", values, rate_hz, **options)
        yield name, directory / f"copy{suffix}"


def compare_sections(original: Analysis, copy: Analysis) -> dict[str, float]:
    """Return whether all sections match within `TOLERANCE_S`, and the fraction that do."""
    matched = [
        any(
            a.label == b.label and np.allclose(a[:2], b[:2], rtol=0, atol=TOLERANCE_S)
            for b in copy.sections
        )
        for a in original.sections
    ]
    return {
        "songs the same": float(all(matched) and len(matched) == len(copy.sections)),
        "sections the same": float(np.mean(matched)),
    }


def score_copies(paths: Sequence[Path], model: Model) -> dict[str, dict[str, float]]:
    """Return, for each kind of copy, the mean agreement of its sections with the WAV's."""
    rows: dict[str, list[dict[str, float]]] = {}
    with tempfile.TemporaryDirectory() as directory, show_progress("Copies", len(paths)) as bar:
        for path in paths:
            copies = write_copies(path, Path(directory))
            original = analyze_file(next(copies)[1], model)
            for name, copy in copies:
                analysis = analyze_file(copy, model)
                rows.setdefault(name, []).append(compare_sections(original, analysis))
            bar.advance(1)
    return average_scores(rows)


def score_salami(root: Path, model: Model) -> tuple[list[Path], dict[str, dict[str, float]]]:
    """Return SALAMI's recordings, and the mean scores of `model` and of a single segment."""
    tracks = {t.signal: t for t in read_corpus("salami", root).tracks if t.signal}
    rows: dict[str, list[dict[str, float]]] = {"one segment": [], "model": []}
    with show_progress("Scores", len(tracks)) as bar:
        for path, track in tracks.items():
            analysis = analyze_file(path, model)
            first = [resolve_open_end(track.annotations[0], analysis.duration_s)]
            rows["one segment"].append(
                metrics.score_estimate(
                    first, metrics.build_one_segment_baseline(analysis.duration_s)
                )
            )
            rows["model"].append(metrics.score_estimate(first, analysis.annotation))
            bar.advance(1)
    return list(tracks), average_scores(rows) if tracks else {}


def average_scores(rows: dict[str, list[dict[str, float]]]) -> dict[str, dict[str, float]]:
    """Return each row's song count and the mean of each of its scores."""
    return {
        name: {"songs": len(songs)}
        | {key: metrics.compute_nan_mean(s[key] for s in songs) for key in songs[0]}
        for name, songs in rows.items()
    }


def main(
    extra_paths: Annotated[list[Path] | None, typer.Argument(help="Further recordings.")] = None,
    data: Annotated[Path | None, typer.Option(help="By default $MUSFA_DATA.")] = None,
    model_name: Annotated[str | None, typer.Option("--model")] = None,
    copies: Annotated[bool, typer.Option(help="Also check SALAMI's copies.")] = True,
    as_json: Annotated[bool, typer.Option("--json")] = False,
) -> None:
    """Print the model's scores on SALAMI, and its agreement between copies of recordings."""
    tables, model = {}, musfa.load_model(model_name)
    if root := data or os.environ.get("MUSFA_DATA"):
        paths, tables["SALAMI"] = score_salami(Path(root), model)
        tables["copies of SALAMI"] = score_copies(paths if copies else [], model)
    tables["copies of further recordings"] = score_copies(extra_paths or [], model)
    if not (tables := {title: rows for title, rows in tables.items() if rows}):
        raise typer.BadParameter("give recordings, or a data root with salami/audio")
    if as_json:
        print(json.dumps(tables, indent=2))
        return
    for title, rows in tables.items():
        cells = [{title: name, **row} for name, row in rows.items()]
        print(tabulate(cells, "keys", "github", floatfmt=".3f"), end="\n\n")


if __name__ == "__main__":
    typer.run(main)
