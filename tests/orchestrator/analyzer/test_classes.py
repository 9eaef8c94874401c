"""The analyzer's output for a model with its own classes."""

import numpy as np
import pytest

from data_adapters.annotation import CLASSES
from data_adapters.errors import InputError
from models.features.spec import SPECS
from models.inference.analysis import Waveform, analyze_file, analyze_sources
from models.inference.model import Model, build_network
from models.networks.cnn import CNN
from orchestrator.analyzer.page import render_html
from orchestrator.analyzer.plot import assign_colors, render_png
from tests.golden.inputs import write_chroma

OWN_CLASSES = ("build", "the big $drop$", "intro")


def load_model_of_one_class(name, options):
    """Return a model, read from its bytes, that labels everything with the second class."""
    network = build_network(name, SPECS["chroma"], options, OWN_CLASSES)
    for key, parameter in network.named_parameters():
        if key.endswith(("head.bias", "last.bias")):
            parameter.data[-2] = 20
    return Model.from_bytes(Model(name, network, 24.0, {"threshold": 0.5}).to_bytes(), "test")


@pytest.mark.parametrize("name", ["cnn", "spectnt", "whole_song"])
def test_analyze_file_with_own_classes_uses_them_in_text_page_and_plot(name, tmp_path):
    model = load_model_of_one_class(name, {"width": 8, "front_end": {"channels": [2]}})
    analysis = analyze_file(path := write_chroma(tmp_path / "bothchroma.csv", 0), model)
    assert {section["label"] for section in analysis.to_dict()["sections"]} == {OWN_CLASSES[1]}
    assert len(set(map(len, str(analysis).splitlines()))) == 1
    assert (
        f"--color: {assign_colors(OWN_CLASSES)[OWN_CLASSES[1]]}"
        in render_html(analysis, path).decode()
    )
    assert render_png(analysis).startswith(b"\x89PNG")


def test_analyze_sources_with_silence_and_no_such_class_returns_one_section_of_a_class():
    model = load_model_of_one_class("whole_song", {"width": 8, "members": 1})
    [section] = analyze_sources([Waveform(np.zeros(20 * 8000), 8000, "silence")], model)[0].sections
    assert section.label in OWN_CLASSES


def test_assign_colors_with_twelve_more_classes_gives_distinct_colors():
    classes = [*CLASSES, *"abcdefghijkl"]
    assert len(set(assign_colors(classes).values())) == len(classes)


def test_build_network_with_plug_in_without_classes_parameter_supports_only_default(monkeypatch):
    class PlugIn(CNN):
        def __init__(self, spec, options):
            super().__init__(spec, options)

    monkeypatch.setattr("models.inference.model.get_network_class", lambda name: PlugIn)
    assert build_network("plug_in", SPECS["chroma"], {}).classes == CLASSES
    with pytest.raises(InputError, match="supports only the default classes"):
        build_network("plug_in", SPECS["chroma"], {}, OWN_CLASSES)
