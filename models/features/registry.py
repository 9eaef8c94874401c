"""Feature extractors by name: built-in ones, and those of installed packages."""

import re
from functools import cache, lru_cache

from data_adapters.errors import InputError
from models.features.base import Extractor, ExtractorError, FeatureName
from models.features.spec import EMBEDDINGS_KIND, SPECTRAL_KINDS, VOICE_SPEC, FeatureSpec
from models.plugins import find_entry_point

GROUP = "musfa.extractors"
EXTRACTORS = {
    "stft": "models.features.spectra:SpectrogramExtractor",
    "mel": "models.features.spectra:SpectrogramExtractor",
    "chroma": "models.features.chroma:ChromaExtractor",
    "voice": "models.features.voice:VoiceExtractor",
    "embeddings": "models.features.embeddings:PrecomputedEmbeddings",
    "hf": "models.features.huggingface:HuggingFaceEncoder",
}
NAME_PATTERN = re.compile(
    r"(?P<kind>[\w.-]+)(/(?P<source>[^@:]+))?(@(?P<revision>[\w./-]+))?"
    r"(:(?P<layers>[0-9]+(\+[0-9]+)*))?(:(?P<window_s>[1-9][0-9]*)s)?"
)
NAME_EXAMPLES = "stft, mel, chroma, voice, embeddings/NAME, hf/MODEL_ID or hf/MODEL_ID:2+4"


@cache
def get_extractor_class(kind: str) -> type[Extractor]:
    """Import the extractor that is registered as `kind`. No other code can be named.

    Raises:
        ExtractorError: No extractor has that name, or its module cannot be imported.
    """
    entry_point = find_entry_point(kind, EXTRACTORS, GROUP, "feature extractor", ExtractorError)
    try:
        return entry_point.load()
    except ImportError as error:
        raise ExtractorError(f"the feature extractor {kind!r} cannot be loaded: {error}") from None


def load_extractor(spec: FeatureSpec, device: str = "cpu") -> Extractor:
    """Return this process's extractor of `spec`, on `device` if it can use a GPU."""
    return _load_extractor(spec, device if get_extractor_class(spec.kind).uses_gpu else "cpu")


@lru_cache(maxsize=8)
def _load_extractor(spec: FeatureSpec, device: str) -> Extractor:
    return get_extractor_class(spec.kind)(spec, device)


def parse_feature_name(text: str) -> FeatureName:
    """Parse one name under the config key `features`, such as `hf/openai/whisper-tiny:2+4`.

    Raises:
        InputError: `text` is malformed, or names no extractor.
    """
    if not (match := NAME_PATTERN.fullmatch(text)):
        raise InputError(f"write a name such as {NAME_EXAMPLES}")
    name = FeatureName(
        match["kind"],
        match["source"] or "",
        match["revision"] or "",
        tuple(sorted(set(map(int, match["layers"].split("+"))))) if match["layers"] else (),
        int(match["window_s"]) if match["window_s"] else None,
    )
    if name.kind not in EXTRACTORS:
        get_extractor_class(name.kind)
    elif name.kind in (*SPECTRAL_KINDS, VOICE_SPEC.kind):
        if text != name.kind:
            raise InputError(f"{name.kind} takes no options")
    elif name.kind == EMBEDDINGS_KIND:
        if not re.fullmatch(r"embeddings/[^./@:][^/@:]*", text):
            raise InputError("write embeddings/NAME, for the directory <corpus>/embeddings/NAME")
    elif name.kind == "hf" and not name.source:
        raise InputError("write hf/MODEL_ID, such as hf/openai/whisper-tiny")
    return name
