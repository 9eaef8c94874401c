import subprocess
import sys
from functools import cache

import pytest
import soundfile
import torch

from data_adapters.synthetic.instruments import SAMPLE_RATE_HZ
from data_adapters.synthetic.songs import render_song
from models.features.spec import SPECS
from models.inference.model import Model, build_network
from orchestrator.cli import main

TINY_OPTIONS = {"width": 16, "blocks": 1, "front_end": {"channels": (4, 8, 16)}}


@pytest.fixture(scope="session")
def write_untrained_model(tmp_path_factory):
    """Write a small untrained SpecTNT for a kind of features, and return its path."""

    @cache
    def write(kind="chroma", seed=0):
        torch.manual_seed(seed)
        model = Model(
            "spectnt", build_network("spectnt", SPECS[kind], TINY_OPTIONS), 24, {"threshold": 0}
        )
        path = tmp_path_factory.mktemp("model") / "model.safetensors"
        path.write_bytes(model.to_bytes())
        return path

    return write


@pytest.fixture(scope="session")
def write_song():
    """Write the first `duration_s` seconds of a synthetic song to `path`."""
    render = cache(render_song)

    def write(path, duration_s=30.0, seed=0):
        path.parent.mkdir(parents=True, exist_ok=True)
        soundfile.write(path, render(seed)[0][: round(duration_s * SAMPLE_RATE_HZ)], SAMPLE_RATE_HZ)
        return path

    return write


@pytest.fixture
def run_command(monkeypatch, capsys, tmp_path):
    """Run `musfa` in this process, with `tmp_path` as the working directory."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["musfa", *map(str, arguments)])
        with pytest.raises(SystemExit) as exit_info:
            main.main()
        (out, err), code = capsys.readouterr(), exit_info.value.code
        if isinstance(code, str):
            code, err = 1, err + code
        return subprocess.CompletedProcess(arguments, code, out, err)

    return run


@pytest.fixture
def run_analyze(run_command, write_untrained_model):
    """Run `musfa analyze` with a small model, unless the arguments name another."""
    return lambda *arguments: run_command("analyze", "--model", write_untrained_model(), *arguments)
