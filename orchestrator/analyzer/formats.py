"""Serialization of an analysis to each output format."""

import json
from collections.abc import Callable
from pathlib import Path

from data_adapters.labels.writing import format_as_csv, format_as_jams, format_as_lab
from models.inference.analysis import Analysis
from orchestrator.analyzer.plot import render_png


def _serialize_html(analysis: Analysis, path: Path) -> bytes:
    from orchestrator.analyzer.page import render_html  # jinja2 is needed only here

    return render_html(analysis, path)


# By file extension. Each serializer takes the analysis and the path of the input file.
SERIALIZERS: dict[str, Callable[[Analysis, Path], bytes]] = {
    "json": lambda analysis, _: (json.dumps(analysis.to_dict(), indent=2) + "\n").encode(),
    "lab": lambda analysis, _: format_as_lab(analysis.annotation).encode(),
    "csv": lambda analysis, _: format_as_csv(analysis.annotation).encode(),
    "jams": lambda analysis, _: format_as_jams(analysis.annotation).encode(),
    "png": lambda analysis, _: render_png(analysis),
    "html": _serialize_html,
}
