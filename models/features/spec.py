"""The types that describe a feature array, independent of how it is computed."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

LIST_KIND, EMBEDDINGS_KIND = "list", "embeddings"
SPECTRAL_KINDS = ("stft", "mel", "chroma")
DEFAULT_WINDOW_S = 30  # of a pretrained encoder


@dataclass(frozen=True)
class FeatureSpec:
    """The kind of a feature array and the parameters of its frames.

    A network that takes any features iterates over `parts`. It treats a part by its `kind` if
    that is in `SPECTRAL_KINDS`, and otherwise as an embedding.

    Attributes:
        kind: `stft` and `mel` hold magnitudes; `chroma` holds 12 bass then 12 treble bins, from A.
            `list` holds the columns of `members` side by side. Every other kind (`embeddings`,
            `hf`, `voice`, or the name of a plug-in) is an embedding.
        rate_hz: Sample rate to which `window_samples` and `hop_samples` refer. Precomputed
            embeddings have their frame rate here, and a window and a hop of 1.
        window_samples: Length of the analysis window, or of the input of a pretrained encoder.
        hop_samples: Distance between the starts of consecutive frames.
        bins: Number of values in a frame.
        low_hz: Lower edge of the mel filters.
        high_hz: Upper edge of the mel filters; None for the Nyquist frequency.
        source: The name of precomputed embeddings, or the model id of an encoder.
        revision: Identifies the weights of an encoder.
        layers: The encoder's layers, whose outputs are side by side and equally wide.
        members: The features in a list, each at the frame rate at which it is extracted.
    """

    kind: str
    rate_hz: float
    window_samples: int
    hop_samples: int
    bins: int
    low_hz: float = 0.0
    high_hz: float | None = None
    source: str = ""
    revision: str = ""
    layers: tuple[int, ...] = ()
    members: "tuple[FeatureSpec, ...]" = ()

    @property
    def hop_s(self) -> float:
        """The time between consecutive frames, in seconds."""
        return self.hop_samples / self.rate_hz

    @property
    def is_embedding(self) -> bool:
        """Whether the bins have no order, and their values any sign, offset and scale."""
        return self.kind not in (*SPECTRAL_KINDS, LIST_KIND)

    @property
    def name(self) -> str:
        """The name in tables and messages, such as `chroma + hf/openai/whisper-tiny:4`."""
        if self.members:
            return " + ".join(member.name for member in self.members)
        name = f"{self.kind}/{self.source}".removesuffix("/")
        if not self.layers:
            return name
        window_s = round(self.window_samples / self.rate_hz)
        window_suffix = "" if window_s == DEFAULT_WINDOW_S else f":{window_s}s"
        return f"{name}:{'+'.join(map(str, self.layers))}{window_suffix}"

    @property
    def extracted_specs(self) -> "tuple[FeatureSpec, ...]":
        """The specs that one extractor each computes: the members of a list, or else this one."""
        return self.members or (self,)

    @property
    def parts(self) -> "tuple[FeaturePart, ...]":
        """The groups of columns, in order: one for each member of a list, and otherwise one."""
        specs = [_replace_hop(member, self) for member in self.members] or [self]
        stops = accumulate(spec.bins for spec in specs)
        return tuple(
            FeaturePart(spec, slice(stop - spec.bins, stop))
            for spec, stop in zip(specs, stops, strict=True)
        )

    def to_dict(self) -> dict[str, Any]:
        """Return the fields for JSON, without those that are empty."""
        values = asdict(self) | {"members": tuple(member.to_dict() for member in self.members)}
        return {name: value for name, value in values.items() if value not in ("", ())}

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "FeatureSpec":
        """Return the spec whose `to_dict` gave `values`, also after a round trip through JSON."""
        members = tuple(map(cls.from_dict, values.get("members", ())))
        return cls(**{**values, "layers": tuple(values.get("layers", ())), "members": members})


class FeaturePart(NamedTuple):
    """The columns of a feature array that one extractor produced.

    Attributes:
        spec: Describes `frames[:, columns]`, so it has the hop of the whole array, rounded to a
            sample. Its kind is never `list`.
        columns: The part's bins.
    """

    spec: FeatureSpec
    columns: slice


def find_reference_index(members: Sequence[FeatureSpec]) -> int:
    """Return the index of the member whose frames a list keeps unchanged.

    It is the chroma, or else the first spectrogram, or else the first member. A model that was
    trained on chroma therefore receives the same values when other features are added.
    """
    ranks = [(member.kind != "chroma", member.is_embedding) for member in members]
    return ranks.index(min(ranks))


def combine_specs(members: Sequence[FeatureSpec]) -> FeatureSpec:
    """Return the spec of `members` side by side, at the frame times of the reference member.

    A single member is returned as it is.
    """
    if len(members) == 1:
        return members[0]
    reference = members[find_reference_index(members)]
    return FeatureSpec(
        LIST_KIND,
        reference.rate_hz,
        reference.window_samples,
        reference.hop_samples,
        sum(member.bins for member in members),
        members=tuple(members),
    )


def _replace_hop(member: FeatureSpec, combined: FeatureSpec) -> FeatureSpec:
    if member.is_embedding:
        return replace(
            member,
            rate_hz=combined.rate_hz,
            window_samples=round(member.window_samples * combined.rate_hz / member.rate_hz),
            hop_samples=combined.hop_samples,
        )
    # The frequency of a bin depends on `rate_hz`.
    return replace(member, hop_samples=round(combined.hop_s * member.rate_hz))


SPECS = {
    "stft": FeatureSpec("stft", 16000, 1024, 512, 513),
    "mel": FeatureSpec("mel", 22050, 2048, 1024, 80),
    # Four of Billboard's 46 ms frames are averaged into one.
    "chroma": FeatureSpec("chroma", 44100, 16384, 8192, 24),
}
VOICE_SPEC = FeatureSpec("voice", 11025, 512, 1024, 112)
VOICE_DESCRIPTOR_COUNT = 74  # the other bins are a cepstrum


class Features(NamedTuple):
    """The features of one recording.

    Attributes:
        frames: float16 (time, bins). Frame `i` has the timestamp `start_s + i * spec.hop_s`.
        start_s: Timestamp of the first frame, in seconds.
        duration_s: Duration of the recording, in seconds.
    """

    frames: np.ndarray
    start_s: float
    duration_s: float
