"""The structure annotation of a recording, which may be partial."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Self

CLASSES = ("intro", "verse", "chorus", "bridge", "inst", "outro", "silence")
NO_CHORD = 12


class Span(NamedTuple):
    """A time interval, in seconds from the start of the recording."""

    start_s: float
    end_s: float


class Section(NamedTuple):
    """A time interval in seconds, with a label."""

    start_s: float
    end_s: float
    label: str


class Details(NamedTuple):
    """What a corpus marks within a song's sections. Each field is sorted by time.

    Attributes:
        phrases: Each phrase's start in seconds, its section's letter or "", and whether it is sung.
        bar_starts_s: The start of each bar in seconds.
        chords: Each chord's start in seconds, and its root in semitones above the tonic or
            `NO_CHORD`.
    """

    phrases: tuple[tuple[float, str, bool], ...]
    bar_starts_s: tuple[float, ...]
    chords: tuple[tuple[float, int], ...]


@dataclass(frozen=True)
class Annotation:
    """The known structure of a full song, an excerpt or a boundary-only result.

    Attributes:
        sections: The intervals whose class is known. Sorted and non-overlapping; gaps are allowed.
        boundaries_s: The known boundaries in seconds, sorted. Includes a full song's start and end.
        boundary_spans: The intervals in which `boundaries_s` is complete, so that every other
            time in them is known not to be a boundary.
        unclassified: The intervals that have no class, but a label that tells which of them are
            alike, such as a letter. Sorted. Only the clustering metrics use them.
        details: The auxiliary targets of training, if the corpus has them.
    """

    sections: tuple[Section, ...]
    boundaries_s: tuple[float, ...]
    boundary_spans: tuple[Span, ...]
    unclassified: tuple[Section, ...] = field(default=(), compare=False)
    details: Details | None = field(default=None, compare=False, repr=False)

    @classmethod
    def from_sections(cls, sections: Iterable[Section]) -> Self:
        """Build an annotation in which both ends of each section are boundaries.

        Args:
            sections: Non-overlapping sections in any order. Gaps between them are unannotated.
        """
        sorted_sections = tuple(sorted(sections))
        spans: list[Span] = []
        for start_s, end_s, _ in sorted_sections:
            if spans and spans[-1].end_s == start_s:
                start_s = spans.pop().start_s
            spans.append(Span(start_s, end_s))
        boundaries_s = sorted({time_s for section in sorted_sections for time_s in section[:2]})
        return cls(sorted_sections, tuple(boundaries_s), tuple(spans))

    @classmethod
    def from_boundaries(cls, boundaries_s: Iterable[float]) -> Self:
        """Build an annotation that has boundaries and no classes.

        Args:
            boundaries_s: All boundaries in seconds, including the song's start and end.
        """
        sorted_s = tuple(sorted(set(boundaries_s)))
        return cls((), sorted_s, (Span(sorted_s[0], sorted_s[-1]),))

    @property
    def span(self) -> Span:
        """The interval from the first to the last annotated time, in seconds."""
        return Span(self.boundary_spans[0].start_s, self.boundary_spans[-1].end_s)
