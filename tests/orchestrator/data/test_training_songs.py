"""The songs that a model file records, and the signatures that a dataset takes from its cache."""

import base64
import json
import shutil

import numpy as np
import pytest
import torch

from models.inference.model import Model
from orchestrator.common.storage import Location
from orchestrator.data.data_root import DataRoot
from orchestrator.data.dataset import DatasetBuilder
from orchestrator.data.training_songs import (
    are_songs_known,
    find_seen_tracks,
    inherit_training_songs,
)
from orchestrator.runs.execution import execute_run
from orchestrator.runs.planning import Planner
from tests.golden.cases import FIXTURES
from tests.golden.inputs import write_corpus
from tests.orchestrator.builders import build_planner

CONFIG = str(FIXTURES / "grid.yaml")


@pytest.fixture
def songs_root(tmp_path):
    return write_corpus(tmp_path / "data")


def copy_song(songs_root, source_stem, stem):
    """Copy a song under another name, with its frames rotated by 17 rows."""
    source, destination = (songs_root / f"songs/{name}" for name in (source_stem, stem))
    shutil.copy(source.with_suffix(".lab"), destination.with_suffix(".lab"))
    rows = [line.split(",") for line in (source / "bothchroma.csv").read_text().splitlines()]
    destination.mkdir()
    (destination / "bothchroma.csv").write_text(
        "\n".join(",".join(row[:2] + rows[i - 17][2:]) for i, row in enumerate(rows))
    )


def test_trained_model_file_finds_its_songs_and_a_renamed_copy(songs_root, tmp_path):
    overrides = "only=[adam]", "training.epochs=1", "song_share=0.4", "excerpts.per_song=1"
    planner, systems = build_planner(tmp_path / "out", songs_root, *overrides, name=CONFIG)
    [run] = planner.plan_rows(systems)[0].runs
    assert any(song.excerpt for song in run.train)
    execute_run(run, torch.device("cpu"))
    about = Model.load(run.model_file.fetch_local_path()).about

    seen_keys = {f"songs/{path.stem}" for path in songs_root.glob("songs/*.lab")}
    seen_keys -= {song.key for song in run.test}
    copy_song(songs_root, min(seen_keys).removeprefix("songs/"), "renamed")
    dataset = build_planner(tmp_path / "out", songs_root, name=CONFIG)[0].dataset
    found = find_seen_tracks(about, dataset.tracks["songs"], dataset)
    assert are_songs_known(about)
    assert {track.key for track in found} == seen_keys | {"songs/renamed"}

    old_about = Model.load(FIXTURES / "models/cnn.safetensors").about
    assert not are_songs_known(old_about)
    assert find_seen_tracks(old_about, dataset.tracks["songs"], dataset) == []
    no_songs = {"train": [], "validation": [], "complete": True}
    assert inherit_training_songs(no_songs, about) == about["songs"]
    assert not inherit_training_songs(about["songs"], old_about)["complete"]


def test_dataset_with_stale_signatures_finds_the_copy_and_keeps_run_ids(songs_root, tmp_path):
    copy_song(songs_root, "Artist 0 - Title A", "renamed")
    planner, systems = build_planner(tmp_path / "out", songs_root, name=CONFIG)
    [index_file] = tmp_path.glob("out/features/*/index.json")
    stale = base64.b64encode(np.full(193, 192**-0.5, np.float32).tobytes()).decode()
    index = json.loads(index_file.read_text())
    index_file.write_text(json.dumps({key: [*entry[:3], stale] for key, entry in index.items()}))

    root, out = DataRoot(Location.parse(songs_root), songs_root), Location.parse(tmp_path / "out")
    for _ in range(2):  # the second pass reads the updated signatures
        dataset = DatasetBuilder(planner.config, ["chroma"], root, out).build_dataset(None)
        assert dataset.song_ids["songs/renamed"] == dataset.song_ids["songs/Artist 0 - Title A"]
        assert len(set(dataset.song_ids.values())) == 8
    [run], [expected] = (
        source.plan_rows(systems)[0].runs
        for source in (Planner(planner.config, systems, dataset, out), planner)
    )
    assert run.id == expected.id
