"""The examples of docs/systems.md, extracted from the page and run through the CLI."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from data_adapters.corpora.registry import read_corpus

DOCS_PAGE = Path(__file__).parents[3] / "docs/systems.md"
TINY_OVERRIDES = [
    "corpora=[harmonix]",
    "tests={harmonix: 2}",
    "training={epochs: 1, steps_per_epoch: 5, batch: 2}",
]


def test_grid_with_plug_in_and_external_predictions_tabulates_both(
    musfa, tiny_root, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    # The package has a separate directory, so that only its installed copy can be imported.
    (package := tmp_path / "package").mkdir()
    for name, text in re.findall(r"```\w+\n# (\S+)\n(.*?)```", DOCS_PAGE.read_text(), re.DOTALL):
        ((tmp_path if name.endswith(".yaml") else package) / name).write_text(text)
    offline_options = ["--no-index", "--no-deps", "--no-build-isolation"]
    install_command = [
        sys.executable,
        "-m",
        "pip",
        "install",
        *offline_options,
        "--target",
        "site",
        package,
    ]
    subprocess.run(install_command, check=True)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"), prepend=os.pathsep)

    tracks = read_corpus("harmonix", tiny_root).tracks
    Path("other-tool").mkdir()
    for track in tracks:  # the tool predicts the reference
        lines = [
            f"{start_s}\t{end_s}\t{label}\n"
            for start_s, end_s, label in track.annotations[0].sections
        ]
        Path(f"other-tool/{track.id}.lab").write_text("".join(lines))

    process = musfa(
        "grid",
        "--config",
        "tool.yaml",
        "--data",
        tiny_root,
        "--out",
        "out",
        "--json",
        *TINY_OVERRIDES,
    )
    rows = {row["system"]: row for row in json.loads(process.stdout)["rows"]}
    assert rows.keys() == {"baseline", "Other tool", "GRU"}
    plug_in, tool = rows["GRU"], rows["Other tool"]
    assert plug_in["songs"] == tool["songs"] == len(tracks)
    assert tool["ACC"] == tool["HR.5F"] == 1
    assert 0 < plug_in["HR.5F"] < 1
    assert tool["HR.5F diff"] == pytest.approx(1 - plug_in["HR.5F"])
    assert 0 < tool["HR.5F diff low"] < tool["HR.5F diff"] < tool["HR.5F diff high"]

    model_path = next(tmp_path.glob("out/runs/*/model.safetensors"))
    analysis = json.loads(
        musfa("analyze", tracks[0].signal, "--model", model_path, "--json").stdout
    )
    end_s = tracks[0].annotations[0].span.end_s
    assert analysis["sections"][-1]["end"] == pytest.approx(end_s, abs=1)
