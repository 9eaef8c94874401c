"""The table as CSV, Markdown, LaTeX and terminal text."""

import re
from collections.abc import Callable, Iterator

from tabulate import tabulate

from data_adapters.files.csv_output import format_csv
from orchestrator.reporting.table import SONGS_AND_TRAINING, Record, Table

LATEX_ESCAPES = {
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "[": "{[}",  # after a row, an unescaped bracket would start an optional argument
    "±": r"$\pm$",
    **{character: f"\\{character}" for character in "&%$#_{}"},
}


def format_score(value: float | None, sign: str = "") -> str:
    """Return `value` with three decimals and no leading zero. `sign` is "+" to show every sign."""
    if value is None:
        return ""
    return f"{value:{sign}.3f}".replace("0.", ".", 1) if abs(value) < 1 else f"{value:{sign}.3f}"


def _format_record(record: Record, metrics: list[str]) -> Iterator[list[str]]:
    """Yield the cells of the line with a row's means, and of each line below it."""

    def format_column(suffix: str, sign: str = "") -> list[str]:
        return [format_score(record.get(name + suffix), sign) for name in metrics]

    def format_bounds(suffix: str, sign: str = "") -> list[str]:
        lows, highs = (format_column(f"{suffix} {end}", sign) for end in ("low", "high"))
        return [low and f"[{low},{high}]" for low, high in zip(lows, highs, strict=True)]

    songs = f"{record['songs'] or ''}"
    songs += f" (paper {record['paper_songs']})" if record["paper_songs"] else ""
    if record.get("failure"):
        means = ["failed"] * len(metrics)
    else:
        pairs = zip(format_column(""), format_column(" sd"), strict=True)
        means = [f"{mean} ±{deviation}" if deviation else mean for mean, deviation in pairs]
    yield [record["test_set"], record["system"], songs, *means]

    covers_training = record.get("interval_covers") == SONGS_AND_TRAINING
    interval_label = "95% interval" if covers_training else "range, songs only"
    quoted_label = "quoted, not comparable" if record.get("not_comparable") else "quoted"
    for label, cells in (
        (interval_label, format_bounds("")),
        (f"minus {record.get('versus')}", format_column(" diff", "+")),
        (interval_label, format_bounds(" diff", "+")),
        (quoted_label, format_column(" quoted")),
    ):
        if any(cells):
            yield ["", f"  {label}", "", *cells]


def format_table_cells(table: Table) -> list[list[str]]:
    """Return the text of each cell, by line. The first line is the header."""
    test_set = "Test set (synthetic)" if table.synthetic else "Test set"
    lines = (cells for record in table.records for cells in _format_record(record, table.metrics))
    return [[test_set, "System", "Songs", *table.metrics], *lines]


def _render_table(table: Table, style: str, escape_text: Callable[[str], str]) -> str:
    header, *rows = (list(map(escape_text, cells)) for cells in format_table_cells(table))
    align = ["left"] * 2 + ["right"] * (len(header) - 2)
    return tabulate(
        rows, header, style, colalign=align, disable_numparse=True, preserve_whitespace=True
    )


def format_table_text(table: Table) -> str:
    """Return the table and its footnotes as plain text."""
    return "\n".join([_render_table(table, "simple", str), "", *table.notes])


def _render_markdown(table: Table) -> str:
    def escape_text(text: str) -> str:
        return re.sub(r"([\\|*`<&]|\](?=\()|\b_|_\b)", r"\\\1", text.replace("\n", " "))

    return "\n".join(
        [_render_table(table, "pipe", escape_text), "", *map(escape_text, table.notes), ""]
    )


def _render_latex(table: Table) -> str:
    def escape_text(text: str) -> str:
        return "".join(LATEX_ESCAPES.get(character, character) for character in text)

    body, caption = (
        _render_table(table, "latex_raw", escape_text),
        escape_text(" ".join(table.notes)),
    )
    return (
        f"\\begin{{table*}}\n\\centering\\tiny\n{body}\n\\caption{{{caption}}}\n\\end{{table*}}\n"
    )


def render_table_files(table: Table) -> dict[str, bytes]:
    """Return the content of table.csv, table.md and table.tex, by file name."""
    rows = (record.values() for record in table.records)
    return {
        "table.csv": format_csv(table.records[0], rows).encode(),
        "table.md": _render_markdown(table).encode(),
        "table.tex": _render_latex(table).encode(),
    }
