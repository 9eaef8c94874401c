"""The `musfa evaluate` command."""

import json
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from orchestrator.cli import labels

MAX_LISTED_NAMES = 5


def evaluate(
    reference: Annotated[Path, typer.Argument(help="A label file, or a directory of them.")],
    estimate: Annotated[Path, typer.Argument(help="Estimated labels; matched by name.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
    mapping_options: labels.MappingOptions = None,
    classes_option: labels.ClassesOption = None,
) -> None:
    """Score estimated sections against references, with the grid's metrics."""
    from tabulate import tabulate

    from data_adapters.common.progress import iterate_with_progress
    from models.inference.analysis import sanitize_text
    from orchestrator.analyzer import evaluation

    track_progress = partial(iterate_with_progress, title="Scoring")
    mappings = labels.parse_mapping_options(mapping_options)
    classes = labels.parse_classes_option(classes_option)
    result = evaluation.evaluate_labels(reference, estimate, mappings, classes, track_progress)
    if as_json:
        print(json.dumps(vars(result), indent=2))
    else:
        rows = list(result.tracks.items())
        if len(rows) > 1:
            rows.append((f"mean of {len(rows)}", result.mean))
        cells = [
            [sanitize_text(name), *("-" if v is None else f"{v:.3f}" for v in scores.values())]
            for name, scores in rows
        ]
        print(tabulate(cells, ["song", *result.mean], disable_numparse=True))
    unmatched = {"an estimate": result.without_estimate, "a reference": result.without_reference}
    for missing, names in unmatched.items():
        if names:
            listed = ", ".join(names[:MAX_LISTED_NAMES]) + (
                ", ..." if names[MAX_LISTED_NAMES:] else ""
            )
            print(f"note: {len(names)} not scored, without {missing}: {listed}", file=sys.stderr)
    labels.print_unknown_labels(result.unknown_labels)
    for message in result.failed.values():
        print(f"error: {message}", file=sys.stderr)
    if result.failed:
        raise typer.Exit(1)
