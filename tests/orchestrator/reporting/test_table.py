"""The statistics and output files of the results table."""

import io
import re
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest

from data_adapters.track import Track
from orchestrator.config.loading import load_experiment
from orchestrator.reporting.scores import Row
from orchestrator.reporting.statistics import build_table
from orchestrator.reporting.table_formats import format_table_text, render_table_files


def render_files(*rows, artists=("", "")):
    config = load_experiment("demo", ["seeds=[0, 1]"]).config
    tracks = [Track("c", str(index), artist, "", None, ()) for index, artist in enumerate(artists)]
    dataset = SimpleNamespace(
        synthetic=True,
        reports={},
        tracks={rows[0].corpus: tracks},
        song_ids={track.key: index for index, track in enumerate(tracks)},
    )
    table = build_table(config, dataset, rows, [])
    files = {name: content.decode() for name, content in render_table_files(table).items()}
    return files | {"terminal": format_table_text(table)}


def read_records(files):
    return pd.read_csv(io.StringIO(files["table.csv"])).to_dict("records")


def build_seed_scores(*values):
    return [
        pd.DataFrame(
            {"ACC": accuracies, "CHR.5F": [0.5] + [np.nan] * (len(accuracies) - 1)}
        ).rename(index=lambda index: f"c/{index}")
        for accuracies in values
    ]


def test_table_with_two_seeds_reports_means_deviations_and_differences():
    files = render_files(
        Row("harmonix", "plain", None, build_seed_scores([0.30, 0.32], [0.34, 0.36])),
        Row("harmonix", "new", "plain", build_seed_scores([0.5, 0.5], [0.5, 0.5])),
        Row("harmonix", "broken", "plain", failure="fold 1 failed: NaN"),
    )
    plain, new, broken = read_records(files)
    assert (float(plain["ACC"]), float(plain["CHR.5F"])) == pytest.approx((0.33, 0.5))
    assert plain["ACC sd"] == pytest.approx(0.02 * 2**0.5)
    # The standard errors are 0.01 for songs and 0.02 for seeds, each with 1 degree of freedom.
    half_width = 12.7062047 * np.hypot(0.01, 0.02)
    assert (plain["ACC low"], plain["ACC high"]) == pytest.approx(
        (0.33 - half_width, 0.33 + half_width)
    )
    assert [new[f"ACC diff{suffix}"] for suffix in ("", " low", " high")] == pytest.approx(
        [0.17, 0.17 - half_width, 0.17 + half_width]
    )
    assert new["interval_covers"] == "songs and training"
    assert broken["ACC"] == "failed" and np.isnan(broken["ACC diff"])
    assert ".330 ±.028" in files["table.md"] and "[-.114,+.454]" in files["table.md"]
    assert "95% interval" in files["terminal"] and "fold 1 failed: NaN" in files["table.tex"]
    assert all("synthetic" in text for text in files.values())


def test_table_with_gain_from_one_seed_of_three_has_an_interval_that_includes_zero():
    scores = np.random.default_rng(0).uniform(0.3, 0.7, 100)
    files = render_files(
        Row("harmonix", "tool", None, build_seed_scores(scores)),
        Row("harmonix", "new", "tool", build_seed_scores(scores + 0.09, scores, scores)),
        artists=[""] * 100,
    )
    new = read_records(files)[1]
    assert new["ACC diff"] == pytest.approx(0.03)
    assert new["ACC diff low"] == pytest.approx(0.03 - 4.3026527 * 0.03)


def test_table_with_one_seed_calls_nothing_a_95_percent_interval():
    files = render_files(
        Row("harmonix", "plain", None, build_seed_scores([0.2, 0.4])),
        Row("harmonix", "new", "plain", build_seed_scores([0.31, 0.5])),
    )
    for text in files.values():
        assert not re.search(r"95\\?%|confidence|significan", text) and "songs only" in text
    assert {"ACC diff low", "ACC diff high"} <= read_records(files)[1].keys()


def test_table_with_repeated_songs_of_each_artist_keeps_the_interval():
    def compute_bounds(repeat_count):
        gains = np.repeat([0.0, 0.1, 0.3], repeat_count)
        files = render_files(
            Row("harmonix", "plain", None, build_seed_scores(0 * gains)),
            Row("harmonix", "new", "plain", build_seed_scores(gains)),
            artists=np.repeat(["Ann", "Bob", "Cy"], repeat_count).tolist(),
        )
        return [read_records(files)[1][f"ACC diff {end}"] for end in ("low", "high")]

    assert compute_bounds(20) == pytest.approx(compute_bounds(1))


def test_table_files_with_markup_in_system_name_escape_it():
    files = render_files(Row("mine", r"=a_b|<i>50% \input{x}", None, build_seed_scores([0.2, 0.4])))
    assert "'=a_b" in files["table.csv"]
    assert r"=a_b\|\<i>50% \\input{x}" in files["table.md"]
    assert (
        r"=a\_b\textbar{}\textless{}i\textgreater{}50\% \textbackslash{}input\{x\}"
        in files["table.tex"]
    )
