"""Detection of a table's header, and of the role and unit of each column."""

import re
from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache
from typing import NamedTuple

from data_adapters.common.names import fold_case_and_accents
from data_adapters.labels.times import is_time_like

TableLine = tuple[int, list[str]]  # the line number (from 1) and the cells

TIME_ROLES = ("start", "end", "duration")
SECONDS_PER_UNIT = {
    word: Fraction(seconds)
    for words, seconds in {
        "ms msec millis millisecond milliseconds": "1/1000",
        "cs centiseconds": "1/100",
        "s ss sec secs second seconds": "1",
        "m mm min mins minute minutes": "60",
        "h hh hour hours": "3600",
    }.items()
    for word in words.split()
}
UNSUPPORTED_UNIT = re.compile(
    r"(sample|frame|tick|beat|downbeat|quarter|bar|measure|mesure)s?|takte?|ff|us|ns|hz|fps"
)
# Ignored next to another word, as in "Start time" or "Section name".
_QUALIFIERS = "in t time position point name section segment marker region song track audio"
# Within a role, an earlier name is preferred. A column named only by its unit is a start.
_COLUMN_NAMES_BY_ROLE = {
    "start": "start|begin|beginning|onset|tmin|xmin|from|in|boundary|boundaries|time|timestamp"
    "|position|anfang|beginn|von|zeit|debut|temps|inicio|tiempo|inizio|",
    "end": "end|stop|tmax|xmax|offset|to|until|out|finish|ende|bis|fin|fim|fine",
    "duration": "duration|dur|length|dauer|lange|duree|duracion|duracao|durata",
    "label": "label|labels|function|class|section|segment|part|structure|form|annotation"
    "|teil|abschnitt|partie|parte|seccion|sezione",
    "name": "name|marker|region|text|type|cluster|description",
    "file": "file|filename|path|filepath|datei|fichier|archivo|audio|recording|song|track|dataid",
    "id": "id",
    "artist": "artist|artists|performer|kunstler|interpret|artiste|artista",
    "title": "title|titel|titre|titulo|titolo",
    "annotator": "annotator",
    "unit": "unit|units|format",
    "total": "totalduration|totallength",
    "other": "value|confidence|score|probability|strength|level|tier|channel|color|colour|bpm"
    "|tempo|key|chord|chords|lyrics|note|notes|comment|comments|index|no|number",
}
_ROLES_BY_COLUMN_NAME = {
    name: (role, rank)
    for role, names in _COLUMN_NAMES_BY_ROLE.items()
    for rank, name in enumerate(names.split("|"))
}


class Heading(NamedTuple):
    """The meaning of a column name.

    Attributes:
        role: A key of `_COLUMN_NAMES_BY_ROLE`, or None for an unknown name.
        unsupported_unit: A unit that cannot be converted to seconds, such as "bars"; else "".
        rank: The lowest one is preferred among the columns of one role.
        units: The keys of `SECONDS_PER_UNIT` in the name: none, one, or several as in "mm:ss".
    """

    role: str | None
    unsupported_unit: str = ""
    rank: int = 0
    units: tuple[str, ...] = ()


@lru_cache(maxsize=1024)
def parse_heading(column_name: str) -> Heading:
    """Parse a column name such as "Start time (ms)", "endSec" or "section_name"."""
    text = fold_case_and_accents(re.sub("(?<=[a-z])(?=[A-Z])", " ", column_name))
    text = re.sub(r"\b([tx])[ _](min|max)\b", r"\1\2", text)
    text = re.sub(r"(?<=ss)\.(ms|msec|m+|s+)\b", "", text)  # the decimals of "ss.msec"
    text = re.sub(r"^(song|track|audio|file)\W?_?(?=duration|length)", "total ", text)
    name, _, bracketed = text.replace("[", "(").partition("(")
    name_words, bracketed_words = (re.findall(r"[^\W\d_]+", part) for part in (name, bracketed))
    units = tuple(word for word in name_words + bracketed_words if word in SECONDS_PER_UNIT)
    unsupported = list(filter(UNSUPPORTED_UNIT.fullmatch, name_words))
    unsupported += [word for word in bracketed_words if word not in (*units, "in")]
    if re.search(r"\bm\w*\.s", text):
        unsupported.append("minutes.seconds")
    words = [word for word in name_words if word not in (*units, *unsupported)]
    for qualifier in _QUALIFIERS.split():
        words = [word for word in words if word != qualifier] or words
    role, rank = _ROLES_BY_COLUMN_NAME.get("".join(words), (None, 0))
    is_name = name_words and not text[0].isdigit()
    return Heading(role if is_name else None, "".join(unsupported[:1]), rank, units)


def parse_headings(cells: Sequence[str]) -> list[Heading]:
    """Parse each column name. An "offset" beside a duration and no other time is the start."""
    headings = list(map(parse_heading, cells))
    roles = [heading.role for heading in headings]
    if "start" not in roles and {"end", "duration"} <= set(roles):
        index = roles.index("end")
        if "offset" in cells[index].lower():
            headings[index] = headings[index]._replace(role="start")
    return headings


def parse_header(cells: Sequence[str], delimiter: str = "") -> dict[str, int]:
    """Return the preferred column's index for each role. Empty if `cells` is no header.

    If `delimiter` is a space, `cells` can be the words of a title such as "In The End".
    """
    if len(cells) > 100 or any(map(is_time_like, cells)):
        return {}
    headings = [(heading, i) for i, heading in enumerate(parse_headings(cells)) if heading.role]
    headings.sort(key=lambda item: (bool(item[0].unsupported_unit), item[0].rank, item[1]))
    columns = {str(heading.role): index for heading, index in reversed(headings)}
    # A title repeats a time role or has unknown words; a header with a decisive name can have one.
    used_count = len(columns) + sum(
        bool(heading.units or heading.unsupported_unit or heading.role not in TIME_ROLES)
        for heading, index in headings
        if index not in columns.values()
    )
    is_decisive = columns.keys() & {"label", "name", "duration"} or any(
        heading.units or heading.unsupported_unit for heading, _ in headings
    )
    if delimiter == " " and len(cells) - cells.count("#") > used_count + bool(is_decisive):
        return {}
    return columns


def find_header(lines: Sequence[TableLine], delimiter: str = "") -> tuple[int, dict[str, int]]:
    """Find the header among the first 30 lines, which were split at `delimiter`.

    A title line can contain a column name too, so the line with a start column and the most
    recognized columns is chosen.

    Returns:
        The header's index in `lines`, and its column indices by role.
    """
    candidates = enumerate(parse_header(cells, delimiter) for _, cells in lines[:30])
    return max(candidates, key=lambda item: ("start" in item[1], len(item[1])), default=(0, {}))
