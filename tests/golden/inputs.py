"""Synthetic inputs of the golden values and of the files in tests/fixtures.

They do not use `data_adapters.synthetic`, so that a change to that generator moves nothing here.
`RandomState` is the NumPy generator whose stream is frozen across releases.
"""

import json

import numpy as np
import soundfile

from data_adapters.annotation import Annotation, Section

LABELS = ("intro", "verse", "chorus", "verse", "chorus", "bridge", "chorus", "outro")
CHROMA_HOP_S = 8192 / 44100


def build_annotation(seed):
    """Return eight contiguous sections of 5 to 9 s each."""
    lengths_s = np.random.RandomState(seed).uniform(5, 9, len(LABELS))
    edges_s = np.cumsum([0, *lengths_s]).round(2).tolist()
    return Annotation.from_sections(map(Section, edges_s, edges_s[1:], LABELS, strict=False))


def build_frames(seed, hop_s, bin_count):
    """Return float16 (time, bin_count) magnitudes in which sections of one label repeat."""
    rng, annotation = np.random.RandomState(seed), build_annotation(seed)
    times_s = np.arange(0, annotation.span.end_s, hop_s)
    frames = 0.2 * rng.rand(len(times_s), bin_count)
    patterns = {label: rng.rand(4, bin_count) ** 3 for label in dict.fromkeys(LABELS)}
    for start_s, end_s, label in annotation.sections:
        is_in_section = (start_s <= times_s) & (times_s < end_s)
        bar_indices = ((times_s[is_in_section] - start_s) / 1.5).astype(int) % 4
        frames[is_in_section] += patterns[label][bar_indices] * (3 if label == "chorus" else 1)
    return frames.astype(np.float16)


def write_chroma(path, seed, hop_s=CHROMA_HOP_S):
    """Write the song of `seed` in the format of Billboard's bothchroma.csv."""
    frames = build_frames(seed, hop_s, 24)
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savetxt(path, np.c_[hop_s * np.arange(len(frames)), frames], "%.6f", ",")
    return path


def write_mel(path):
    """Write a power mel spectrogram and its info.json in the format of Harmonix."""
    np.save(path, build_frames(0, 1024 / 22050, 80).astype(np.float32).T ** 2)
    info = dict(SR=22050, N_FFT=2048, HOP_LENGTH=1024, N_MELS=80, MEL_FMIN=0, MEL_FMAX=None)  # noqa: C408
    path.with_name("info.json").write_text(json.dumps(info))
    return path


def write_audio(path):
    """Write 8 s of stereo at 32 kHz: four triads with harmonics, and noise."""
    rng, rate_hz = np.random.RandomState(0), 32000
    times_s = np.arange(2 * rate_hz) / rate_hz
    chords = [
        sum(
            np.sin(2 * np.pi * 110 * 2 ** ((root + interval) / 12) * harmonic * times_s) / harmonic
            for interval in (0, 16, 19)
            for harmonic in range(1, 6)
        )
        for root in (0, 5, 7, 2)
    ]
    samples = 0.1 * np.concatenate([chord * np.exp(-times_s) for chord in chords])
    soundfile.write(path, samples[:, None] * [1, 0.5] + 0.02 * rng.randn(len(samples), 2), rate_hz)
    return path


def write_corpus(data_root):
    """Write the corpus `songs`: eight chroma files, each with a .lab file."""
    for seed in range(8):
        stem = data_root / f"songs/Artist {seed} - Title {'ABCDEFGH'[seed]}"
        write_chroma(stem / "bothchroma.csv", seed)
        rows = (
            f"{start_s}\t{end_s}\t{label}\n"
            for start_s, end_s, label in build_annotation(seed).sections
        )
        stem.with_suffix(".lab").write_text("".join(rows))
    return data_root
