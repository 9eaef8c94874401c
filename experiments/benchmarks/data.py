"""Benchmarks of the data check and of song matching, on synthetic corpora of the paper's size."""

import math
import os
import random
import struct
import sys
from collections.abc import Sequence
from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from data_adapters.annotation import CLASSES, Annotation, Section
from data_adapters.corpora.registry import CORPORA, read_corpus
from data_adapters.splits.matching import assign_song_ids
from data_adapters.splits.signatures import CODE_BITS, CODE_HOP_S, SIGNATURE_VERSION
from data_adapters.synthetic.demo import EXCERPTS_PER_SONG, sample_sections, write_demo_corpora
from data_adapters.synthetic.layouts import LABEL_WRITERS, SongEntry
from data_adapters.track import Track
from experiments.benchmarks.common.measurement import (
    MUSFA,
    compare_costs,
    measure_call,
    measure_command,
)

SONG_DURATION_S = 200

# The baseline of the data check: parse every label file and open every recording.
BASELINE_CHECK_SCRIPT = """
import pathlib, sys, xml.etree.ElementTree, av
for path in pathlib.Path(sys.argv[1]).rglob("*.*"):
    if path.suffix == ".wav":
        av.open(str(path)).close()
    elif path.suffix == ".xml":
        xml.etree.ElementTree.parse(path)
    elif path.is_file():
        [line.split() for line in path.read_text().splitlines()]
"""


def write_paper_scale_corpora(root: Path, scale: float = 1, with_audio: bool = True) -> None:
    """Write the five corpora with random labels. Every song lasts `SONG_DURATION_S`.

    Args:
        root: The data root to write to.
        scale: The size as a multiple of the paper's 1,563 songs and 18,843 excerpts.
        with_audio: Whether each recording is a silent sparse WAV file, or else an empty file.
    """
    rng = random.Random(0)
    data_bytes = 2 * 8000 * SONG_DURATION_S  # 16-bit mono at 8 kHz
    fields = b"RIFF", 36 + data_bytes, b"WAVEfmt ", 16, 1, 1, 8000, 16000, 2, 16, b"data"
    header = struct.pack("<4sI8sIHHIIHH4sI", *fields, data_bytes)
    annotations = [_sample_annotation(rng) for _ in range(100)]
    for name, write_labels in LABEL_WRITERS.items():
        song_count = math.ceil(scale * (CORPORA[name].paper_song_count or 0))
        if name == "hlsd":
            song_count = math.ceil(song_count / EXCERPTS_PER_SONG)
            annotations = [sample_sections(item, EXCERPTS_PER_SONG, rng) for item in annotations]
        songs = [
            SongEntry(
                number,
                f"Band {rng.randrange(song_count)}",
                f"{name} song {number}",
                rng.choice(annotations),
            )
            for number in range(1, song_count + 1)
        ]
        for recording_name in write_labels(root / name, songs):
            path = root / name / "audio" / f"{recording_name}.wav"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(header if with_audio else b"")
            if with_audio:
                os.truncate(path, len(header) + data_bytes)


def _sample_annotation(rng: random.Random) -> Annotation:
    durations_s = (round(rng.uniform(12, 21), 2) for _ in range(9))
    boundaries_s = [0, *accumulate(durations_s), SONG_DURATION_S]
    labels = rng.sample(CLASSES[:6] * 2, 10)
    spans = pairwise(round(time_s, 2) for time_s in boundaries_s)
    return Annotation.from_sections(
        Section(*span, label) for span, label in zip(spans, labels, strict=True)
    )


def sample_signatures(tracks: Sequence[Track]) -> dict[str, np.ndarray]:
    """Draw an independent signature of `SONG_DURATION_S` for each track, by track key."""
    shape = len(tracks), 1 + round(SONG_DURATION_S / CODE_HOP_S)
    signatures = np.random.default_rng(0).integers(2**CODE_BITS, size=shape).astype(np.float32)
    signatures[:, 0] = -SIGNATURE_VERSION
    return {track.key: signature for track, signature in zip(tracks, signatures, strict=True)}


def run_benchmarks(work_directory: Path) -> dict[str, dict]:
    """Run this module's benchmarks in `work_directory`, and return their results by name."""
    write_demo_corpora(work_directory / "demo", 4)
    write_paper_scale_corpora(paper_root := work_directory / "paper")
    results = {
        f"data check, {name} scale": compare_costs(
            measure_command([MUSFA, "data", "check", work_directory / name, "--json"]),
            measure_command([sys.executable, "-c", BASELINE_CHECK_SCRIPT, work_directory / name]),
        )
        for name in ("demo", "paper")
    }
    tracks = [track for name in LABEL_WRITERS for track in read_corpus(name, paper_root).tracks]
    signatures = sample_signatures(tracks)
    results["song matching against ten separate tenths"] = compare_costs(
        measure_call(lambda: assign_song_ids(tracks, signatures)),
        measure_call(lambda: [assign_song_ids(tracks[i::10], signatures) for i in range(10)]),
    )
    return results
