"""Mapping of free-text section labels to classes."""

import re
from collections.abc import Mapping, Sequence
from functools import lru_cache

from data_adapters.annotation import CLASSES
from data_adapters.common.names import fold_case_and_accents
from data_adapters.errors import InputError

CONTINUATION_LABEL = "no_function"  # SALAMI's label; it inherits the preceding class

# For published corpora. The first pattern that matches anywhere in a label determines its class.
_PAPER_PATTERNS = (
    ("silence", "silence"),
    (r"pre[\W_]*chorus", "verse"),
    ("refrain|chorus|theme|stutter", "chorus"),
    ("verse|rap|section|slow|build|dialog", "verse"),
    (r"intro|fade[\W_]*in|opening", "intro"),
    ("bridge|trans", "bridge"),
    ("out|coda|ending", "outro"),
    ("break|inst|interlude|impro|solo", "inst"),
)

# For users' labels. The first pattern that matches whole words determines the class. One more
# letter may follow, as in "verseA", except where `\b` ends a word that is the prefix of another.
_PREFIX = "(?:pre|post|inst|intro|alt|half|mini|quiet|slow)?"
_SYNONYM_PATTERNS = (
    (r"silence", "silence"),
    (r"pre ?(?:chorus|refrain|hook)", "verse"),
    (rf"{_PREFIX}(?:chorus(?:es)?|refrain|hook)", "chorus"),
    (rf"{_PREFIX}verse", "verse"),
    (rf"{_PREFIX}intro|introduction|fade ?in|opening", "intro"),
    (rf"{_PREFIX}bridge|transition|trans\b|middle ?(?:8|eight)", "bridge"),
    (r"outro|coda|ending|closing|fade ?out|^out$|^end$", "outro"),
    (r"inst|instrumental|interlude|impro|improvisation|solo|break(?:down)?\b", "inst"),
    (r"theme|stutter", "chorus"),
    (r"raps?\b|build(?: ?up)?\b|dialog(?:ue)?", "verse"),
)
_QUALIFIER = re.compile(
    r"[a-z]|\d+(st|nd|rd|th)?|i+|iv|one|two|three|four|five|first|second|third|final|last|main"
    r"|section|part"
)
# In "no chorus" and "transition to chorus", the class that is named last is not the section's.
_OTHER_SECTION = re.compile(r"\b(not?|non) \w+|\b(to|into|over|before|after) .*")
_DESCRIPTION_START = re.compile(r'[(:"\u201c]| - ')
_END_LABEL = re.compile(r"\W*(end|end of (song|track)|(song|track) end)\W*")

# Table 1 of the MuSFA paper.
_HOOKTHEORY_LABELS_BY_CLASS = {
    "chorus": "chorus chorus-lead-out theme verse-and-chorus theme-recap pre-chorus-and-chorus",
    "verse": "verse development verse-and-pre-chorus pre-chorus",
    "inst": "instrumental lead-in-alt lead-in loop solo",
    "bridge": "bridge variation",
    "intro": "intro intro-and-chorus intro-and-verse",
    "outro": "outro pre-outro",
}
HOOKTHEORY_MAPPINGS = {
    label: class_name
    for class_name, labels in _HOOKTHEORY_LABELS_BY_CLASS.items()
    for label in labels.split()
}

# Labels that identify a section but not its function: A, B', c2, ab, ZZZ, A/B, 3, "Part 2", "".
_IDENTIFIER = re.compile(
    r"(part|seg|segment|label|cluster|marker|region|new[ _]?point|unknown|silent|n/?a|none)?"
    r"[\W\d_]*((([a-z])\4\4+|[a-z][a-z]?)([\W\d_]+|$))*"
)
# Identifiers that do not tell which sections are alike.
_PLACEHOLDER = re.compile(r"(new[ _]?point|unknown|n/a|none)?[\W_]*")


@lru_cache(maxsize=4096)
def normalize_label(label: str) -> str:
    """Return `label` in lower case, without accents, and with whitespace collapsed."""
    return " ".join(fold_case_and_accents(label).split())


@lru_cache(maxsize=4096)
def is_end_label(label: str) -> bool:
    """Return whether `label` is a name for the end of the song."""
    return bool(_END_LABEL.fullmatch(normalize_label(label)))


@lru_cache(maxsize=4096)
def is_identifier(label: str) -> bool:
    """Return whether `label` is empty, or names a section but not its function, as "A" does."""
    key = normalize_label(label)
    return len(key) < 20 and bool(_IDENTIFIER.fullmatch(key))


@lru_cache(maxsize=4096)
def match_class_keyword(label: str) -> str | None:
    """Return the class that the paper's keywords give to `label`, or None if it has none."""
    key = normalize_label(label)
    return next((name for pattern, name in _PAPER_PATTERNS if re.search(pattern, key)), None)


@lru_cache(maxsize=4096)
def match_class_synonym(label: str) -> str | None:
    """Return the class that a word in a user's `label` names, or None if it has no such word."""
    for part in (_DESCRIPTION_START.split(label)[0], label):
        text = _OTHER_SECTION.sub("", " ".join(_split_words(part)))
        for pattern, name in _SYNONYM_PATTERNS:
            if re.search(rf"\b(?:{pattern})[a-z]?\b", text):
                return name
    return None


def normalize_mappings(
    mappings: Mapping[str, str], classes: Sequence[str] = CLASSES
) -> dict[str, str]:
    """Validate user-defined label-to-class mappings, and apply `normalize_label` to their keys.

    Raises:
        InputError: A value is not one of `classes`.
    """
    for label, class_name in mappings.items():
        if class_name not in classes:
            raise InputError(
                f"mappings: {label!r} maps to {class_name!r}, which is not a class. "
                f"Use one of {', '.join(classes)}."
            )
    return {normalize_label(label): class_name for label, class_name in mappings.items()}


class Taxonomy:
    """A set of classes, with the rules that assign labels to them.

    Attributes:
        mappings: User-defined classes by normalized label.
        classes: The class names.

    Raises:
        InputError: A value of `mappings` is not one of `classes`.
    """

    def __init__(self, mappings: Mapping[str, str] = {}, classes: Sequence[str] = CLASSES) -> None:
        self.mappings, self.classes = normalize_mappings(mappings, classes), tuple(classes)
        self._has_paper_classes = set(classes) == set(CLASSES)
        self._by_label = {normalize_label(name): name for name in classes} | self.mappings
        # Only a name without a number or letter, unlike "verse 2", stands for its variants too.
        self._by_stem = {
            stem: name
            for key, name in self._by_label.items()
            if (stem := _get_stem(key)) == "".join(filter(str.isalnum, key))
        }

    def classify_labels(
        self, labels: Sequence[str], defaults: Mapping[str, str] | None = None
    ) -> list[str | None]:
        """Return the class of each consecutive section of one song, or None where it has none.

        Args:
            labels: The labels as written.
            defaults: None for a user's labels, which are matched with synonyms. For a published
                corpus, its own classes by label; other labels get the paper's keyword rules.
        """
        is_published = defaults is not None
        explicit = {label: self._match_explicit_class(label, is_published) for label in {*labels}}
        classes: list[str | None] = []
        for label in labels:
            key, name = normalize_label(label), explicit[label]
            if name is None and key == CONTINUATION_LABEL:
                # A section after silence contains music, so it does not inherit "silence".
                name = classes[-1] if classes and classes[-1] != "silence" else "inst"
            elif name is None and defaults is None:
                name = match_class_synonym(label)
            elif name is None and defaults is not None and not is_identifier(label):
                name = defaults.get(key) or match_class_keyword(label) or "inst"
            classes.append(name)
        # Letters with silence between them, or words without any keyword, name no function.
        music = {
            normalize_label(label): name
            for label, name in zip(labels, classes, strict=True)
            if name != "silence"
        }
        has_function = any(name for key, name in music.items() if not _is_lettered_section(key))
        if is_published and len(music) > 1 and not any(map(match_class_keyword, music)):
            has_function = False
        if music and not has_function and set(explicit.values()) <= {None, "silence"}:
            return [None] * len(labels)
        return [name if name in self.classes else None for name in classes]

    def _match_explicit_class(self, label: str, is_published: bool) -> str | None:
        name = self._by_label.get(normalize_label(label))
        if name or is_identifier(label) or (is_published and self._has_paper_classes):
            return name
        return self._by_stem.get(_get_stem(label))


def get_cluster_label(label: str) -> str | None:
    """Return the label under which sections without a class are alike, or None if it is unknown."""
    key = normalize_label(label)
    return None if _PLACEHOLDER.fullmatch(key) else match_class_synonym(label) or key


def _is_lettered_section(key: str) -> bool:
    """Return whether `key` is like "section a", which is a verse only among functional labels."""
    return bool(re.fullmatch(r"section[\W_]+[a-z]\W*", key))


def _split_words(label: str) -> list[str]:
    return re.findall(r"[^\W\d_]+|\d+(?:st|nd|rd|th)?", normalize_label(label))


@lru_cache(maxsize=4096)
def _get_stem(label: str) -> str:
    """Return "prechorus" for "2nd Pre-Chorus B (quiet)": the words that are not qualifiers."""
    words = _split_words(label.partition("(")[0])
    return "".join(word for word in words if not _QUALIFIER.fullmatch(word))
