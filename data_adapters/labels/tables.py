"""Parsing of tables with a header, which determines the role and the unit of each column."""

from collections.abc import Sequence
from itertools import groupby

from data_adapters.errors import InputError
from data_adapters.files.discovery import normalize_unicode
from data_adapters.labels.headerless import (
    infer_end_role,
    is_counter,
    is_open_end,
    parse_headerless_table,
)
from data_adapters.labels.headers import (
    SECONDS_PER_UNIT,
    TIME_ROLES,
    TableLine,
    find_header,
    parse_header,
    parse_heading,
    parse_headings,
)
from data_adapters.labels.rows import LabelRow, ParsedSong
from data_adapters.labels.taxonomy import is_identifier, match_class_synonym
from data_adapters.labels.times import (
    Source,
    build_row_error,
    check_clock_format,
    is_time_like,
    parse_time,
    require_time,
    split_time_range,
)

_MAX_DISAGREEMENT_S = 1.001  # between two columns that state one time, each rounded to seconds


def parse_table_lines(
    source: Source, lines: Sequence[TableLine], delimiter: str = ""
) -> dict[str, ParsedSong]:
    """Parse the `lines` of a workbook, or of a text file that was split at `delimiter`.

    Returns:
        Songs by the value of the file column. A table without that column has the single key "".

    Raises:
        InputError: The columns or times cannot be interpreted.
    """
    header_index, columns = find_header(lines, delimiter)
    if columns.keys() & TIME_ROLES:
        header, *data_lines = lines[header_index:]
        if delimiter == " " and columns.get("label", columns.get("name")) == 0:
            count = len(header[1]) - 1  # the cells after a label that can have several words
            if 0 < count == len(columns.keys() & TIME_ROLES):
                data_lines = [
                    (n, [" ".join(c[:-count]), *c[-count:]] if c[count:] else c)
                    for n, c in data_lines
                ]
        # A title can contain a column name too, but its other words and its width differ.
        is_title = not all(parse_heading(name).role for name in header[1] if name) and all(
            len(cells) != len(header[1]) for _, cells in data_lines
        )
        if not is_title or (delimiter != " " and len(columns) > 1):
            return parse_table(source, header, data_lines)
    return {"": parse_headerless_table(source, lines, delimiter)}


def parse_table(
    source: Source, header: TableLine, lines: Sequence[TableLine]
) -> dict[str, ParsedSong]:
    """Parse the `lines` under `header`. The result and errors are those of `parse_table_lines`."""
    table = _Table(source, header, [line for line in lines if line[1] != header[1]])
    columns = table.columns
    songs: dict[str, ParsedSong] = {}
    song_name = ""
    for line_number, cells in table.lines:
        if any(cells[len(table.names) :]):
            # Extra cells are accepted only as an unquoted last label that contains the delimiter.
            label_index = columns["label"]
            if parse_time(cells[label_index]) is not None or label_index < max(columns.values()):
                raise build_row_error(
                    source,
                    line_number,
                    "more cells than the header has. Use decimal points, and quote text that "
                    "contains the delimiter.",
                )
            cells = [*cells[:label_index], " ".join(cells[label_index:]).strip()]
        record = {role: cells[i] for role, i in columns.items() if i < len(cells) and cells[i]}
        # An empty file cell continues the song of the preceding row.
        song_name = normalize_unicode(record.get("file", song_name))
        if (song := songs.get(song_name)) is None:
            song = songs[song_name] = table.create_song()
        song.artist, song.title = record.get("artist", song.artist), record.get("title", song.title)
        try:
            row = table.parse_row(line_number, record)
            song.rows_by_annotator.setdefault(record.get("annotator", ""), []).append(row)
        except InputError as error:
            song.error = song.error or error
    return songs


class _Table:
    """A table's lines, with the index of the column that has each role in `columns`."""

    def __init__(self, source: Source, header: TableLine, lines: Sequence[TableLine]) -> None:
        self.source, self.lines = source, lines
        self.header_line_number, self.names = header
        self.headings = parse_headings(self.names)
        self.columns = parse_header(self.names)
        self._select_time_columns()
        self.columns["label"] = self._select_label_column()
        self._select_file_column()

    def create_song(self) -> ParsedSong:
        return ParsedSong(
            is_unit_stated=bool(self.headings[self.columns["start"]].units),
            has_beat_column=any(h.role == "start" and h.unsupported_unit for h in self.headings),
        )

    def parse_row(self, line_number: int, record: dict[str, str]) -> LabelRow:
        start, *range_end = split_time_range(record.get("start", ""))
        start_s = self._parse_cell(line_number, self.columns["start"], start)
        unit = parse_heading(record.get("unit", ""))
        is_other_unit = unit.unsupported_unit or (
            unit.role and any(SECONDS_PER_UNIT[name] != 1 for name in unit.units)
        )
        if is_other_unit and ":" not in start and not self.headings[self.columns["start"]].units:
            message = f"times are in {record['unit']}. Export them in seconds."
            raise build_row_error(self.source, line_number, message)
        ends_s = [self._parse_cell(line_number, self.columns["start"], end) for end in range_end]
        for role, offset_s in (("end", 0), ("duration", start_s)):
            if role in record and not is_open_end(record[role]):
                time_s = self._parse_cell(line_number, self.columns[role], record[role])
                ends_s.append(round(offset_s + time_s, 9) if offset_s else time_s)
        if ends_s and max(ends_s) - min(ends_s) > _MAX_DISAGREEMENT_S:
            raise build_row_error(
                self.source,
                line_number,
                f"the columns give two ends, {ends_s[0]:g} and {ends_s[-1]:g} s. Correct the row, "
                "or keep only the end or the duration.",
            )
        return LabelRow(line_number, start_s, next(iter(ends_s), None), record.get("label", ""))

    def _parse_cell(self, line_number: int, index: int, cell: str) -> float:
        value = require_time(self.source, line_number, cell)
        units = self.headings[index].units
        if not units or ":" in cell or cell.endswith("s"):
            return value
        unit_s = SECONDS_PER_UNIT[units[-1]]
        if len(units) > 1 and not value.is_integer():
            message = f"{cell} can be seconds or {'.'.join(units)}. Write it with a colon."
            raise build_row_error(self.source, line_number, message)
        return round(value * unit_s.numerator / unit_s.denominator, 9)

    def _get_cells(self, index: int) -> list[str]:
        return [cells[index] if index < len(cells) else "" for _, cells in self.lines]

    def _get_times_s(self, index: int) -> list[float | None]:
        return [
            None if parse_time(cell) is None else self._parse_cell(0, index, cell)
            for cell in self._get_cells(index)
        ]

    def _build_error(self, message: str) -> InputError:
        return build_row_error(self.source, self.header_line_number, message)

    def _select_time_columns(self) -> None:
        """Keep the time columns that have a supported unit, and explain all other numbers."""
        columns, headings = self.columns, self.headings
        if "start" not in columns:
            raise self._build_error(f"none of {', '.join(self.names)} is a start. Name one start.")
        unsupported = [
            r for r in TIME_ROLES if r in columns and headings[columns[r]].unsupported_unit
        ]
        supported = columns.keys() - unsupported
        if unsupported and not ("start" in supported and supported & {"end", "duration"}):
            unit = headings[columns[unsupported[0]]].unsupported_unit
            raise self._build_error(f"times are in {unit}. Export them in seconds.")
        for role in unsupported:
            del columns[role]
        units = {self.names[i]: headings[i].units for r, i in columns.items() if r in TIME_ROLES}
        other_units = [u[-1] for u in units.values() if u and SECONDS_PER_UNIT[u[-1]] != 1]
        if other_units and (names := [name for name in units if not units[name]]):
            raise self._build_error(
                f"{names[0]!r} can be in seconds or in {other_units[0]}. Add its unit to its name."
            )

        for index, heading in enumerate(headings):
            is_time = heading.role in TIME_ROLES and not heading.unsupported_unit
            if is_time and index != (used := columns[str(heading.role)]):
                pairs = zip(self._get_times_s(index), self._get_times_s(used), strict=True)
                if all(None in (a, b) or abs(a - b) <= _MAX_DISAGREEMENT_S for a, b in pairs):  # type: ignore[operator]
                    continue
                if heading.rank == headings[used].rank:
                    raise self._build_error(
                        f"{self.names[used]!r} and {self.names[index]!r} can both be the "
                        f"{heading.role}. Keep one."
                    )
            if (is_time or not heading.role) and index not in columns.values():
                self._explain_numeric_column(index)

        indices = [columns[role] for role in ("start", "end") if role in columns]
        if self.lines and not any(SECONDS_PER_UNIT[u] == 3600 for u in headings[indices[0]].units):
            times = [cells[i] for _, cells in self.lines for i in indices if i < len(cells)]
            check_clock_format(self.source, self.lines[0][0], times)

    def _explain_numeric_column(self, index: int) -> None:
        """Use a column of numbers as the missing end or duration, or reject it as ambiguous."""
        if self.columns.keys() & {"end", "duration"}:
            return
        starts_s, times_s = self._get_times_s(self.columns["start"]), self._get_times_s(index)
        rows = [
            [a, b] for a, b in zip(starts_s, times_s, strict=True) if not (a is None or b is None)
        ]
        values = [row[1] for row in rows]
        if 2 * len(rows) <= len(self.lines) or is_counter(values):
            return
        if (role := infer_end_role(rows)) is None:
            if self.names[index] in ("", "#") and all(value.is_integer() for value in values):
                return  # row numbers
            raise self._build_error(
                f"the numbers in {self.names[index]!r} can be ends, durations or neither. Rename "
                "the column to end, duration or label, or remove it."
            )
        self.columns[role] = index

    def _select_label_column(self) -> int:
        """Return the column whose name and words fit labels best, or the one after the header."""
        candidates = []
        for index, heading in enumerate(self.headings):
            if (
                heading.role not in ("label", "name", "title", None)
                and self.names[index] != "value"
            ):
                continue
            values = list(filter(None, self._get_cells(index)))
            numbers = [parse_time(value) for value in values]
            is_named = heading.role in ("label", "name")
            if not values or (not is_named and all(map(is_time_like, values))):
                continue
            has_classes = 2 * sum(map(bool, map(match_class_synonym, values))) >= len(self.lines)
            is_varied = len(set(values)) > 1 and not is_counter(numbers)
            has_words = has_classes or (is_varied and not all(map(is_identifier, values)))
            score = (heading.role == "label" and has_words, has_classes, is_varied, is_named)
            candidates.append((score, heading.role == "label", -heading.rank, -index))
        if not candidates:
            return len(self.names)
        best, *others = sorted(candidates, reverse=True)
        for other in others[:1]:
            values_pair = [self._get_cells(-candidate[-1]) for candidate in (best, other)]
            classes_pair = [list(map(match_class_synonym, values)) for values in values_pair]
            have_classes = best[0][:2] == other[0][:2] and best[0][1]
            are_unnamed = best[0] == other[0] and not best[0][1] and not best[0][3]
            have_classes &= self.names[-other[-1]].lower() != "description"
            if are_unnamed or (have_classes and classes_pair[0] != classes_pair[1]):
                raise self._build_error(
                    f"{self.names[-best[-1]]!r} and {self.names[-other[-1]]!r} can both be the "
                    "labels. Name one label, and the other notes."
                )
        return -best[-1]

    def _select_file_column(self) -> None:
        """Use a name, title or id column as the file if it groups the rows and is no label."""
        if self.columns.get("title") == self.columns["label"]:
            del self.columns["title"]
        for role in ("name", "title", "id"):
            index = self.columns.pop(role, None) if role != "title" else self.columns.get(role)
            if index is None or index == self.columns["label"] or self.headings[index].rank:
                continue
            values = list(filter(None, self._get_cells(index)))
            is_grouped = len(list(groupby(values))) == len(set(values)) < len(self.lines)
            if is_grouped and index < self.columns["start"]:
                self.columns.setdefault("file", index)
