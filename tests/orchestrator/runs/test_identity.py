"""Which changes give a run a new id."""

import importlib

import pytest

from models.networks.registry import get_network_class
from models.versions import VERSIONS
from orchestrator.config.source_hash import hash_source
from tests.orchestrator.runs.conftest import increment_version

PLUG_IN = """
from models.networks.cnn import CNN

class Custom(CNN):
    gain = {}
"""


def find_changed_systems(before, after):
    return {system for system in before if before[system].id != after[system].id}


@pytest.mark.parametrize(
    ("component", "expected"),
    [
        ("training", {"adam", "muon", "scluster"}),
        ("inference", {"adam", "muon", "scluster"}),
        ("features/chroma", {"adam", "muon", "scluster"}),
        ("features/stft", set()),
        ("networks/cnn", {"adam", "muon"}),
        ("networks/spectnt", set()),
        ("metrics/ACC", {"adam", "muon"}),  # it selects their epoch
        ("metrics/PWF", {"scluster"}),
        ("metrics/CF1", set()),
    ],
)
def test_run_id_with_incremented_version_changes_for_dependent_runs(
    plan_by_system, monkeypatch, tmp_path, component, expected
):
    before = plan_by_system()
    increment_version(monkeypatch, component)
    assert find_changed_systems(before, plan_by_system()) == expected
    cache_count = len(list(tmp_path.glob("out/features/*")))
    assert cache_count == (2 if component == "features/chroma" else 1)


def test_run_id_with_explicit_defaults_is_unchanged(plan_by_system):
    explicit = "seed=0", "training.precision=auto", "network.front_end.harmonics=6", "chunk_s=12.0"
    assert find_changed_systems(plan_by_system(), plan_by_system(*explicit)) == set()
    assert find_changed_systems(plan_by_system(), plan_by_system("training.compile=false")) == set()
    assert find_changed_systems(
        plan_by_system(), plan_by_system("network.front_end.augment=false")
    ) == {"adam", "muon"}


def test_run_id_with_other_label_mapping_changes(plan_by_system, tmp_path):
    for path in tmp_path.glob("data/songs/*.lab"):
        path.write_text(path.read_text().replace("bridge", "middle"))
    as_bridge, as_verse = (
        plan_by_system(f"mappings={{middle: {label}}}") for label in ("bridge", "verse")
    )
    assert find_changed_systems(as_bridge, as_verse) == {"adam", "muon", "scluster"}


def test_run_id_for_fixed_input_equals_recorded_id(plan_by_system, monkeypatch):
    for component in VERSIONS:
        monkeypatch.setitem(VERSIONS, component, 1)
    message = "the serialization or the split changed, so users would lose every finished run"
    assert plan_by_system()["muon"].id == "8999783543757fd5b654-058cf86b", message


def test_run_id_of_plug_in_follows_its_source_and_built_in_versions(
    plan_by_system, tmp_path, monkeypatch
):
    (metadata := tmp_path / "site/custom-1.dist-info").mkdir(parents=True)
    (metadata / "METADATA").write_text("Name: custom\nVersion: 1\n")
    (metadata / "entry_points.txt").write_text("[musfa.networks]\ncustom = custom_net:Custom\n")
    monkeypatch.syspath_prepend(metadata.parent)

    def compute_id(gain):
        (metadata.parent / "custom_net.py").write_text(PLUG_IN.format(gain))
        importlib.invalidate_caches()
        hash_source.cache_clear()
        return plan_by_system("systems={own: {network: {name: custom}}}")["own"].id

    first = compute_id("1")
    assert compute_id("1  # a comment") == first != compute_id("2")
    monkeypatch.setitem(VERSIONS, "networks/added", 1)
    assert compute_id("1") == first
    increment_version(monkeypatch, "networks/cnn")
    assert compute_id("1") != first
    get_network_class.cache_clear()
