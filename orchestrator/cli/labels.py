"""The `musfa data convert` command, and the options that all commands with labels share."""

import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Annotated, Literal

import typer

MappingOptions = Annotated[
    list[str] | None,
    typer.Option(
        "--map", metavar="SPELLING=CLASS", help="Map a label to a class; can be repeated."
    ),
]
ClassesOption = Annotated[
    str | None,
    typer.Option("--classes", metavar="A,B,...", help="Use these classes, not the default seven."),
]


def parse_mapping_options(options: list[str] | None) -> dict[str, str]:
    """Return the class of each label in the values of `--map`."""
    pairs = (option.rpartition("=") for option in options or ())
    return {label: class_name.strip() for label, _, class_name in pairs}


def parse_classes_option(option: str | None) -> list[str] | None:
    """Return the names in the value of `--classes`, or None if it is not given."""
    return [name.strip() for name in option.split(",") if name.strip()] if option else None


def print_unknown_labels(counts: Mapping[str, int]) -> None:
    """Print the words that map to no class to stderr, with their numbers of sections."""
    if counts:
        listed = ", ".join(f"{label[:40]!r} ({count})" for label, count in counts.items())
        print(
            f"note: these labels give boundaries but no class: {listed}. Correct them, or use "
            "--map SPELLING=CLASS or --classes.",
            file=sys.stderr,
        )


def run_convert(
    file: Annotated[Path, typer.Argument(help="A label file in any supported format.")],
    output_format: Annotated[
        Literal["lab", "csv", "json", "jams"], typer.Option("--format", help="The output format.")
    ] = "lab",
    mapping_options: MappingOptions = None,
    classes_option: ClassesOption = None,
    song: Annotated[str | None, typer.Option(help="The song, in a file of several.")] = None,
    annotator: Annotated[
        int | None, typer.Option(help="The annotator, from 1, in a file of several.")
    ] = None,
) -> None:
    """Print a label file as musfa reads it: the start, end and class of each section."""
    from data_adapters.labels import writing
    from data_adapters.labels.reading import read_labels

    mappings, classes = parse_mapping_options(mapping_options), parse_classes_option(classes_option)
    annotation, log = read_labels(file, mappings, classes, song, annotator)
    formatters: dict[str, Callable[..., str]] = {
        "lab": writing.format_as_lab,
        "csv": writing.format_as_csv,
        "json": writing.format_as_json,
        "jams": writing.format_as_jams,
    }
    print(formatters[output_format](annotation, unknown_label=""), end="")
    for note in (*log.repairs, *log.warnings):
        print(f"note: {note}", file=sys.stderr)
    print_unknown_labels(log.count_unknown_labels())
