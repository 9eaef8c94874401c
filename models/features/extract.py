"""Feature extraction from a file or from samples."""

from collections.abc import Collection
from pathlib import Path

import numpy as np
import soxr

from data_adapters.errors import InputError
from data_adapters.files import audio
from models.features import embeddings, published
from models.features.alignment import align_features
from models.features.base import ExtractorError
from models.features.registry import load_extractor
from models.features.spec import EMBEDDINGS_KIND, Features, FeatureSpec

FEATURE_READERS = {".csv": ("chroma", published.read_chroma), ".npy": ("mel", published.read_mel)}
MAX_PEAK = 16.0  # a higher peak implies integer scaling, and would overflow float16


def extract_features(
    path: Path, spec: FeatureSpec, device: str = "cpu", optional_kinds: Collection[str] = ()
) -> Features:
    """Extract the features that `spec` describes from a file.

    Args:
        path: A recording, a Billboard chroma CSV, a Harmonix mel `.npy`, or a `.npy` of
            embeddings. The embeddings in a list are found by `embeddings.find_embeddings_file`.
        spec: Kind and parameters of the result.
        device: Where a pretrained encoder runs.
        optional_kinds: The members of a list that are zero if `path` is not a recording.

    Raises:
        InputError: The file is unreadable, or holds features of another kind.
    """
    path = Path(path)
    suffix = path.suffix.lower()
    if spec.members:
        members = [
            None
            if member.kind in optional_kinds and suffix in FEATURE_READERS
            else extract_features(_find_member_file(path, member), member, device)
            for member in spec.members
        ]
        return align_features(members, spec, path)
    if spec.kind == EMBEDDINGS_KIND:
        if suffix != ".npy":
            raise InputError(
                f"{path}: the model takes {spec.name}, which musfa cannot compute. "
                f"Give a .npy file shaped (frames, {spec.bins})."
            )
        kind, read_features = spec.kind, embeddings.read_embeddings
    elif suffix in FEATURE_READERS:
        kind, read_features = FEATURE_READERS[suffix]
    else:
        rate_hz = get_input_rate_hz(spec, device)
        return compute_features(audio.load_audio(path, rate_hz), rate_hz, spec, str(path), device)
    if kind != spec.kind:
        raise InputError(
            f"{path}: a {path.suffix} file can give only {kind}, but the model takes {spec.name}. "
            f"Give the recording, or use a model that takes {kind}."
        )
    try:
        return read_features(path, spec)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Check the path.") from None


def compute_features(
    samples: np.ndarray,
    rate_hz: float,
    spec: FeatureSpec,
    name: str = "samples",
    device: str = "cpu",
) -> Features:
    """Compute the features that `spec` describes from samples.

    Args:
        samples: Mono signal (samples,) with a full scale of 1.
        rate_hz: Its sample rate; it is resampled as needed.
        spec: Kind and parameters of the result.
        name: Identifies the signal in error messages.
        device: Where a pretrained encoder runs.

    Raises:
        InputError: The signal is empty, too long or not finite, or `spec` has precomputed
            embeddings.
    """
    if spec.members:
        members = [
            compute_features(samples, rate_hz, member, name, device) for member in spec.members
        ]
        return align_features(members, spec, name)
    extractor, duration_s = load_extractor(spec, device), len(samples) / rate_hz
    audio.check_duration(duration_s, name)
    samples = np.asarray(samples, np.float32)
    if rate_hz != extractor.input_rate_hz:
        samples = soxr.resample(samples, rate_hz, extractor.input_rate_hz)
    if not len(samples) or not np.isfinite(peak := max(samples.max(), -samples.min())):
        raise InputError(f"{name}: is empty, or holds NaN or infinity. Export it again.")
    if peak > MAX_PEAK:
        samples = samples / peak
    frames = extractor.compute_frames(samples)
    if spec.is_embedding:
        frames = _check_extracted_frames(frames, spec, duration_s, name)
    return Features(frames, extractor.start_s, duration_s)


def get_input_rate_hz(spec: FeatureSpec, device: str = "cpu") -> int:
    """Return the lowest sample rate from which all of `spec` can be computed.

    This loads the extractors onto `device`.

    Raises:
        ExtractorError: An extractor is not installed, or its weights are unavailable.
    """
    return max(load_extractor(member, device).input_rate_hz for member in spec.extracted_specs)


def _find_member_file(path: Path, member: FeatureSpec) -> Path:
    return embeddings.find_embeddings_file(path, member) if member.kind == EMBEDDINGS_KIND else path


def _check_extracted_frames(
    frames: np.ndarray, spec: FeatureSpec, duration_s: float, name: str
) -> np.ndarray:
    """Return an encoder's or a plug-in's `frames` as float16, if they agree with `spec`."""
    expected_count = duration_s / spec.hop_s
    tolerance = 0.01 * expected_count + spec.window_samples / spec.hop_samples + 1
    if (
        frames.shape[1:] != (spec.bins,)
        or not frames.size
        or abs(len(frames) - expected_count) > tolerance
    ):
        raise ExtractorError(
            f"{spec.name}: the extractor returned the shape {frames.shape} for {name}, but its "
            f"spec implies ({expected_count:.0f}, {spec.bins}). Correct it in build_spec."
        )
    try:
        return embeddings.convert_to_float16(frames, f"{spec.name} of {name}")
    except InputError as error:  # the samples are finite, so the fault is the extractor's
        raise ExtractorError(str(error)) from None
