"""Building a dataset from a data root."""

import shutil

import pytest

from data_adapters.errors import InputError
from tests.orchestrator.builders import plan_experiment


def test_build_dataset_with_missing_corpus_names_its_download_source(tiny_root, tmp_path):
    root = shutil.copytree(tiny_root, tmp_path / "data", ignore=shutil.ignore_patterns("rwc_pop"))
    with pytest.raises(InputError, match=r"(?s)RWC-Pop: no labels.*zenodo.*corpora=\[harmonix,"):
        plan_experiment(tmp_path / "out", root, name="paper")
