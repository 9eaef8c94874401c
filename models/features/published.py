"""Readers for features that corpora publish instead of audio: Billboard chroma, Harmonix mel."""

import json
import re
from pathlib import Path

import numpy as np

from data_adapters.errors import InputError
from data_adapters.files.audio import check_duration
from data_adapters.files.text import open_text
from models.features.chroma import pool_chroma
from models.features.embeddings import find_info_file
from models.features.spec import Features, FeatureSpec

MAX_CSV_BYTES = 100_000_000  # three hours take about 60 MB
SPREADSHEET_TRANSLATION = str.maketrans(",;\t", ".,,")
EMPTY_ROW_CHARACTERS = ',; \t\n"'
CHROMA_HINT = "Give a bothchroma.csv, whose rows each end with a time and 24 numbers."
DECIMAL_PATTERN = re.compile(r"\d[.,]\d{3}|\d\.\d")


def parse_chroma_row(line: str) -> np.ndarray | None:
    """Return a CSV line's last 25 numbers (seconds, then 24 bins), or None if it has none."""
    from_spreadsheet = line.count(";") + line.count("\t") >= 24  # may have decimal commas
    line = line.translate(SPREADSHEET_TRANSLATION) if from_spreadsheet else line
    cells = line.replace('"', "").rstrip(", \t\n").rsplit(",", 25)[-25:]
    try:
        return np.array(list(map(float, cells))) if len(cells) == 25 else None
    except ValueError:
        return None


def read_chroma(path: Path, spec: FeatureSpec) -> Features:
    """Read a `bothchroma.csv`, whose rows end with a time and 24 values, pooled to `spec.hop_s`.

    Raises:
        InputError: The file is too large, is not UTF-8, is not chroma, or has uneven timestamps.
    """
    table = _read_chroma_table(path)
    times_s = table[:, 0]
    hop_s = float(times_s[-1] - times_s[0]) / (len(times_s) - 1)
    if not 0 < hop_s < 1.01 * spec.hop_s or np.abs(np.diff(times_s) - hop_s).max() > hop_s / 4:
        raise InputError(
            f"{path}: its times must increase in even steps of at most {spec.hop_s:.3f} s. "
            f"{CHROMA_HINT}"
        )
    return pool_chroma(table[:, 1:], float(times_s[0]), hop_s, spec)


def read_chroma_duration_s(path: Path) -> float:
    """Return the last time of a `bothchroma.csv`, parsing only its first and last rows.

    Raises:
        InputError: The file is too large, is not UTF-8, or is not chroma.
    """
    times_s = _read_chroma_table(path, edge_line_count=40)[:, 0]
    if (np.diff(times_s) <= 0).any():  # as when an extra last column shifts the others
        raise InputError(f"{path}: its times must increase in even steps. {CHROMA_HINT}")
    return float(times_s[-1])


def _read_chroma_table(path: Path, edge_line_count: int | None = None) -> np.ndarray:
    """Return (rows, 25) from all lines, or from `edge_line_count` lines at each end."""
    if path.stat().st_size > MAX_CSV_BYTES:
        raise InputError(f"{path}: is over the limit of {MAX_CSV_BYTES:,} bytes. {CHROMA_HINT}")
    with open_text(path) as file:
        lines = list(enumerate(file.read().rstrip(EMPTY_ROW_CHARACTERS).split("\n"), 1))
    if edge_line_count:
        del lines[edge_line_count:-edge_line_count]
    rows = []
    for line_number, line in lines:
        if (row := parse_chroma_row(line)) is not None:
            rows.append(row)
        elif line.strip(EMPTY_ROW_CHARACTERS) and (rows or len(DECIMAL_PATTERN.findall(line)) > 3):
            raise InputError(f"{path}, line {line_number}: is not chroma. {CHROMA_HINT}")
    if not rows:
        raise InputError(f"{path}: holds no chroma. {CHROMA_HINT}")
    table = np.array(rows)
    if len(table) < 2 or not (np.isfinite(table) & (table >= 0)).all() or table[:, 1:].max() > 1e3:
        raise InputError(f"{path}: has too few rows, or values outside 0 to 1000. {CHROMA_HINT}")
    check_duration(table[-1, 0], path)
    return table


def read_mel_spec(npy_path: Path) -> FeatureSpec:
    """Read the parameters of the mel spectrogram at `npy_path` from its `info.json`.

    Raises:
        InputError: `info.json` is missing or invalid.
    """
    if (path := find_info_file(npy_path)) is None:
        missing = npy_path.with_name("info.json")
        raise InputError(f"{missing}: is missing. Copy it from the mel spectrograms' archive.")
    try:
        info = json.loads(path.read_bytes())
        rate_hz, window, hop, bins = (int(info[k]) for k in ("SR", "N_FFT", "HOP_LENGTH", "N_MELS"))
        low_hz, high_hz = float(info["MEL_FMIN"] or 0), float(info["MEL_FMAX"] or 0) or None
        if min(rate_hz, window, hop, bins) <= 0:
            raise ValueError("a size is not positive")
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(
            f"{path}: needs numbers for SR, N_FFT, HOP_LENGTH, N_MELS, MEL_FMIN and MEL_FMAX "
            f"({error!r}). Copy it from the mel spectrograms' archive."
        ) from None
    return FeatureSpec("mel", rate_hz, window, hop, bins, low_hz, high_hz)


def read_mel(path: Path, spec: FeatureSpec) -> Features:
    """Read an `<id>-mel.npy`, a power mel spectrogram (bands, time), as magnitudes (time, bands).

    Raises:
        InputError: Its parameters differ from `spec`, or it is not a power spectrogram.
    """
    if (published := read_mel_spec(path)) != spec:
        raise InputError(
            f"{path}: was made with {published}, but the model takes {spec}. "
            "Give the recording, or a model that was trained on these mel spectrograms."
        )
    try:
        power = np.lib.format.open_memmap(path, mode="r")  # never unpickles
    except (ValueError, EOFError) as error:
        raise InputError(
            f"{path}: is not a complete NumPy array ({error}). Copy it again."
        ) from None
    if power.ndim != 2 or len(power) != spec.bins or not power.size or power.dtype.kind != "f":
        raise InputError(
            f"{path}: holds {power.dtype} {power.shape}, not {spec.bins} bands by time. "
            "Use the info.json that came with it."
        )
    duration_s = (power.shape[1] - 0.5) * spec.hop_s  # the midpoint of the last hop
    check_duration(duration_s, path)
    if not (power.min() >= 0 and power.max() < 1e9):
        raise InputError(f"{path}: is not a power spectrogram. If it is in dB, convert it back.")
    return Features(np.sqrt(power.T).astype(np.float16, order="C"), 0.0, duration_s)
