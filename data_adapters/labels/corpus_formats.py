"""Identification and parsing of the published corpora's own label formats."""

import re
from pathlib import Path

from data_adapters.files.text import read_text
from data_adapters.labels.rows import LabelRow, ParsedSong
from data_adapters.labels.taxonomy import CONTINUATION_LABEL, is_identifier
from data_adapters.labels.times import build_row_error, require_time

_SECTION_LETTER = re.compile(r"[A-Z]'*")
_BILLBOARD_LINE = re.compile(r"^[\d.e-]+\t[^|\t\n]*\| [^|\n]+ \|", re.MULTILINE)
_BILLBOARD_NON_FUNCTIONAL_TAGS = ("key change", "modulation")
_SALAMI_LINE = re.compile(r"^[\d.]+\t[A-Z]'*, [a-z]'*(,|$)", re.MULTILINE)
_SALAMI_PARSED_NAME = re.compile(r"textfile\w+_(functions|uppercase|lowercase)\.txt")
_RWC_LINE = re.compile(r'(\d{1,9})\s+(\d{1,9})\s+"([^"]*)"')
_RWC_TICKS_PER_S = 100
_HARMONIX_NAME = re.compile(r"\d{4}_[a-z0-9]+\.txt")
_HARMONIX_TEXT = re.compile(r"(\d+\.\d+ [a-z0-9_]+ *(\n+|$))+")
_ISOPHONICS_START = re.compile(r"0\.0+\t[\d.]+\t\tsilence\n")


def parse_corpus_file(path: Path, text: str) -> ParsedSong | None:
    """Parse Billboard's, SALAMI's or RWC's own format. Return None if `text` is none of them."""
    if path.name.lower().endswith(".chorus.txt") and _RWC_LINE.search(text):
        rows = parse_rwc_file(path)
    elif path.name == "salami_chords.txt" or ("|" in text and _BILLBOARD_LINE.search(text)):
        rows = parse_billboard_file(path)
    elif "," in text and _SALAMI_LINE.search(text):
        rows = _parse_salami_file(path)
    else:
        return None
    return ParsedSong({"": rows}, is_published=True)


def is_published_table(path: Path, text: str) -> bool:
    """Return whether a plain table is a file of Harmonix, Isophonics or SALAMI's `parsed/`."""
    return bool(
        _SALAMI_PARSED_NAME.fullmatch(path.name)
        or (_HARMONIX_NAME.fullmatch(path.name) and _HARMONIX_TEXT.fullmatch(text))
        or (path.suffix == ".lab" and ("seglab" in path.parts or _ISOPHONICS_START.match(text)))
    )


def parse_billboard_file(path: Path) -> list[LabelRow]:
    """Return a row for each line that has a section letter or a function before its first bar."""
    rows: list[LabelRow] = []
    for line_number, time_s, tags in _read_tagged_lines(path):
        # Tags with one parenthesis, such as "(voice" and "flute)", mark the lead instrument.
        tags = [tag for tag in tags if (tag[0] == "(") == (tag[-1] == ")")]
        functions = [
            tag
            for tag in tags
            if not _SECTION_LETTER.fullmatch(tag) and tag not in _BILLBOARD_NON_FUNCTIONAL_TAGS
        ]
        if tags:
            inherited = rows[-1].label if rows and rows[-1].label != "silence" else "inst"
            label = functions[0] if functions else inherited
            rows.append(LabelRow(line_number, time_s, None, label))
    return rows


def parse_rwc_file(path: Path) -> list[LabelRow]:
    """Parse an AIST `.CHORUS.TXT` file, whose times are in units of 10 ms."""
    rows = []
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        if match := _RWC_LINE.match(line.strip()):
            start_s, end_s = (int(ticks) / _RWC_TICKS_PER_S for ticks in match.groups()[:2])
            rows.append(LabelRow(line_number, start_s, end_s, match[3]))
        elif line.strip():
            raise build_row_error(path, line_number, 'expected a row like 0 1200 "intro".')
    return rows


def _parse_salami_file(path: Path) -> list[LabelRow]:
    """Return a row for each line with a function or a capital letter, but not for a phrase."""
    rows = []
    for line_number, time_s, tags in _read_tagged_lines(path):
        tags = [tag for tag in tags if tag[0] != "(" and tag[-1] != ")"]
        function = next((tag for tag in tags if not is_identifier(tag)), None)
        letter = next((tag for tag in tags if tag[0].isupper() and is_identifier(tag)), None)
        if function or letter:
            rows.append(
                (LabelRow(line_number, time_s, None, function or CONTINUATION_LABEL), letter)
            )
    if {row.label.lower() for row, _ in rows} <= {CONTINUATION_LABEL, "silence", "end"}:
        return [row._replace(label=letter or row.label) for row, letter in rows]
    return [row for row, _ in rows]


def _read_tagged_lines(path: Path) -> list[tuple[int, float, list[str]]]:
    """Return the number, time and tags of each line like `8.7<TAB>A, intro, | C | G |`."""
    lines = []
    for line_number, line in enumerate(read_text(path).split("\n"), 1):
        if line.strip() and not line.startswith("#"):
            time_text, _, content = line.partition("\t")
            tags = filter(None, map(str.strip, content.partition("|")[0].split(",")))
            lines.append((line_number, require_time(path, line_number, time_text), list(tags)))
    return lines
