"""Versions of the components that determine stored features, runs and scores.

Increment a version when a change alters that component's numbers, the default of one of its
options, or, for an extractor, the set of files that it accepts. Data stored under another version
are never reused. A rename, a faster equivalent, or a new option whose default keeps the numbers
needs no increment. `python -m tests.golden.record` then records the new golden values.
"""

from collections.abc import Iterable

INITIAL_VERSION = 1

VERSIONS = {
    # Recordings to mono samples. Runs on published features do not depend on it.
    "audio_decoding": 2,
    # The extractors.
    "features/stft": 1,
    "features/mel": 1,
    "features/chroma": 1,
    "features/voice": 1,
    "features/embeddings": 1,
    "features/hf": 1,
    "features/list": 1,  # the alignment of its members
    # Layers, initial weights, augmentation, loss and decoder, including shared modules.
    "networks/spectnt": 1,
    "networks/cnn": 1,
    "networks/whole_song": 2,
    "networks/vocal": 3,
    "networks/scluster": 1,
    "networks/dsf": 1,
    "networks/cnn_chorus": 1,
    # Sampling, targets, optimizers, schedules, model selection and calibration.
    "training": 2,
    # Weight transfer, distillation and model selection of a run with `init_from`.
    "fine_tuning": 2,
    # Chunk averaging and the shared decoding functions. They also select the best epoch.
    "inference": 1,
    # Scores are recomputed from stored predictions. Only runs that select by it are retrained.
    "metrics/HR.5F": 1,
    "metrics/HR3F": 1,
    "metrics/HR.5F-trim": 1,
    "metrics/HR3F-trim": 1,
    "metrics/ACC": 1,
    "metrics/PWF": 1,
    "metrics/Sf": 1,
    "metrics/CHR.5F": 1,
    "metrics/CF1": 1,
    # The audio and the label files of the demo's generated corpora.
    "synthetic_songs": 1,
}


def get_version(component: str) -> int:
    """Return the version of `component`, which is `INITIAL_VERSION` until `VERSIONS` lists it."""
    return VERSIONS.get(component, INITIAL_VERSION)


def get_metric_versions(names: Iterable[str]) -> dict[str, int]:
    """Return the version of each metric in `names`, by name."""
    return {name: get_version(f"metrics/{name}") for name in names}
