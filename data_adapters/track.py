"""A recording with its metadata and annotations."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from data_adapters.annotation import Annotation


@dataclass(frozen=True)
class Track:
    """One annotated recording of a corpus.

    Attributes:
        corpus: The name of the corpus directory.
        id: Unique within the corpus, and independent of the data root's path.
        artist: The artist credit, or an empty string if it is unknown.
        title: The song title.
        signal: The audio file, chroma CSV, or `.npy` of mel or embeddings; None if there is none.
        annotations: One annotation per annotator.
        excerpt: Whether only one section is annotated. Training then uses that section with
            padding instead of the whole recording.
        published_ids: External ids such as "rwc:P001". Tracks that share one are the same song.
    """

    corpus: str
    id: str
    artist: str
    title: str
    signal: Path | None
    annotations: tuple[Annotation, ...]
    excerpt: bool = False
    published_ids: tuple[str, ...] = ()

    @cached_property
    def key(self) -> str:
        """The identifier `corpus/id`, which is unique across corpora."""
        return f"{self.corpus}/{self.id}"
