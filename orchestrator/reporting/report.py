"""A result as one self-contained HTML page, without scripts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

import jinja2

from data_adapters.annotation import CLASSES
from data_adapters.errors import InputError
from data_adapters.labels.writing import UNKNOWN_LABEL
from orchestrator.analyzer.colors import assign_colors
from orchestrator.reporting.stored import StoredResult, group_songs_by_row
from orchestrator.reporting.table import BASELINE, Record, Table
from orchestrator.reporting.table_formats import format_score, format_table_cells

WORST_SONG_COUNT = 5
PREFERRED_METRICS = ("ACC", "HR.5F")

Intervals = Sequence[tuple[float, float, str]]  # start and end in seconds, and class
IntervalsBySong = Mapping[str, Sequence[Intervals]]  # one list for each annotator or each seed


class Comparison(NamedTuple):
    """Each song's scores for `system` minus those for `versus`, in ascending order of `metric`."""

    test_set: str
    system: str
    versus: str
    metric: str
    songs: list[Record]

    @property
    def values(self) -> list[float]:
        """The defined differences in `metric`, which are those of the first `songs`."""
        return [song[self.metric] for song in self.songs if song[self.metric] is not None]


def render_report(
    result: StoredResult, metric: str | None = None, systems: tuple[str, str] | None = None
) -> bytes:
    """Render `result` as UTF-8 HTML.

    Args:
        result: The stored result.
        metric: The metric that orders songs. The default is ACC, where a row has it.
        systems: Two systems to compare. By default each row is compared with its `versus`.

    Raises:
        InputError: If the table lacks `metric`, or no test set has both `systems`.
    """
    table, songs_by_row = result.read_table(), group_songs_by_row(result.read_songs())
    if metric and metric not in table.metrics:
        raise InputError(f"--metric: no metric {metric!r}; choose from {', '.join(table.metrics)}")
    metric_order = [metric or "", *PREFERRED_METRICS, *table.metrics]
    sections = result.read_sections() or {"references": {}, "rows": []}
    references = sections["references"]
    estimates = {(row["test_set"], row["system"]): row["estimates"] for row in sections["rows"]}

    matrices, worst_songs = {}, {}
    for key, songs in songs_by_row.items():
        if key[1] == BASELINE:
            continue
        # A system without ACC does not estimate classes.
        if key in estimates and _select_metric(songs, ["ACC"]):
            matrices[key] = compute_confusion_s(references, estimates[key])
        if name := _select_metric(songs, metric_order):
            worst_songs[key] = name, _sort_songs(songs, name)[:WORST_SONG_COUNT]
    comparisons = [
        comparison
        for pair in _list_pairs(table, list(songs_by_row), systems)
        if (comparison := _compare_systems(*pair, songs_by_row, table.metrics, metric_order))
    ]
    labels = {label for matrix in matrices.values() for pair in matrix for label in pair}
    labels |= {label for song in references.values() for each in song for *_, label in each}
    classes = [*(name for name in CLASSES if name in labels), *sorted(labels - {*CLASSES})]
    palette = assign_colors(classes) | {UNKNOWN_LABEL: "#EEEEEE"}

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    template = environment.from_string(Path(__file__).with_name("report.html").read_text("utf-8"))
    page = template.render(
        name=result.name,
        table=table,
        cells=format_table_cells(table),
        matrices={key: _arrange_matrix(matrix, classes) for key, matrix in matrices.items()},
        comparisons=comparisons,
        worst_songs=worst_songs,
        references=references,
        estimates=estimates,
        colors={name: palette[name] for name in classes},
        format_score=format_score,
    )
    return page.encode(errors="backslashreplace")


def compute_confusion_s(
    references: IntervalsBySong, estimates: IntervalsBySong
) -> dict[tuple[str, str], float]:
    """Return the seconds for each pair of a reference class and an estimated class.

    A song's seconds are averaged over its annotators and seeds. Time without a reference class
    is omitted.
    """
    seconds: dict[tuple[str, str], float] = defaultdict(float)
    for key, song_estimates in estimates.items():
        pairs = list(product(references[key], song_estimates))
        for reference, estimate in pairs:
            for (start_s, end_s, expected), (from_s, to_s, estimated) in product(
                reference, estimate
            ):
                if from_s < end_s and start_s < to_s and expected != UNKNOWN_LABEL:
                    overlap_s = min(end_s, to_s) - max(start_s, from_s)
                    seconds[expected, estimated] += overlap_s / len(pairs)
    return dict(seconds)


def _arrange_matrix(
    seconds: Mapping[tuple[str, str], float], classes: Sequence[str]
) -> dict[str, Any]:
    """Return the `columns`, and as `rows` each reference class, its seconds and their fractions."""
    used = {label for pair in seconds for label in pair}
    columns, rows = [name for name in classes if name in used], []
    for expected in columns:
        values = [seconds.get((expected, estimated), 0.0) for estimated in columns]
        if total_s := sum(values):
            rows.append((expected, total_s, [value / total_s for value in values]))
    return {"columns": columns, "rows": rows}


def _list_pairs(
    table: Table, rows: Sequence[tuple[str, str]], systems: tuple[str, str] | None
) -> list[tuple[str, str, str]]:
    """Return the test set, the system and the other system of each comparison."""
    names_by_test_set: dict[str, list[str]] = {}
    for test_set, system in rows:
        names_by_test_set.setdefault(test_set, []).append(system)
    if systems:
        test_sets = [key for key, names in names_by_test_set.items() if {*systems} <= {*names}]
        if not test_sets:
            known = ", ".join(map(repr, dict.fromkeys(system for _, system in rows)))
            raise InputError(f"--compare: name two systems of one test set, from {known}")
        return [(test_set, *systems) for test_set in test_sets]
    pairs = [
        (record["test_set"], record["system"], record["versus"])
        for record in table.records
        if record.get("versus")
    ]
    # Without any `versus`, the others are compared with the first system after the baseline.
    for test_set, names in names_by_test_set.items():
        if all(pair[0] != test_set for pair in pairs):
            first, *others = names[1:] if len(names) > 2 else names
            pairs += [(test_set, name, first) for name in others]
    return pairs


def _compare_systems(
    test_set: str,
    system: str,
    versus: str,
    songs_by_row: Mapping[tuple[str, str], list[Record]],
    metrics: Sequence[str],
    metric_order: Sequence[str],
) -> Comparison | None:
    others = {song["song"]: song for song in songs_by_row[test_set, versus]}
    songs = [
        song
        | {
            name: None if None in (song[name], other[name]) else song[name] - other[name]
            for name in metrics
        }
        for song in songs_by_row[test_set, system]
        if (other := others.get(song["song"]))
    ]
    if not (metric := _select_metric(songs, metric_order)):
        return None
    undefined = [song for song in songs if song[metric] is None]
    return Comparison(test_set, system, versus, metric, _sort_songs(songs, metric) + undefined)


def _select_metric(songs: Sequence[Record], names: Sequence[str]) -> str | None:
    """Return the first of `names` for which any song has a score."""
    return next((name for name in names if any(s.get(name) is not None for s in songs)), None)


def _sort_songs(songs: Sequence[Record], metric: str) -> list[Record]:
    return sorted((song for song in songs if song[metric] is not None), key=lambda s: s[metric])
