"""Synthetic songs for the training benchmarks: noise, with a section every 15 s."""

from pathlib import Path

import numpy as np

from data_adapters.annotation import CLASSES, Annotation, Section
from models.features.spec import FeatureSpec
from models.training.feature_file import FeatureFile
from models.training.sampler import Song

SECTION_S = 15


def write_noise_songs(directory: Path, spec: FeatureSpec, song_count: int) -> list[Song]:
    """Return songs of 3 to 5 minutes, whose features are in files, as in a grid."""
    rng, songs = np.random.default_rng(0), []
    noise = rng.standard_exponential((round(400 / spec.hop_s), spec.bins), np.float32)
    noise = noise.astype(np.float16)
    for index in range(song_count):
        duration_s = rng.uniform(180, 300)
        path = directory / f"{spec.kind}-{index}.npy"
        if not path.exists():
            np.save(path, noise[index % 100 :][: round(duration_s / spec.hop_s)])
        annotation = Annotation.from_sections(
            Section(start_s, min(start_s + SECTION_S, duration_s), CLASSES[number % 6])
            for number, start_s in enumerate(range(0, int(duration_s), SECTION_S))
        )
        features = FeatureFile(path.absolute, 0.0, duration_s)
        songs.append(Song(str(index), (annotation,), False, duration_s, features))
    return songs
