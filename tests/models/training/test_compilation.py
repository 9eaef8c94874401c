import sys
from dataclasses import replace
from functools import partial

import pytest
import torch

from models.inference.curves import predict_curves
from models.training import distributed
from models.training.compilation import compile_network, should_compile
from models.training.config import TrainingConfig
from models.training.resources import StepCost
from tests.models.builders import build_noise_trainer, compute_flat_gradient

GPU = torch.device("cuda")
COST = StepCost(1e6, 100, (8,))
# A step has 1 GB of activations, so compilation saves 10 ms a step and breaks even at 12,000.
CONFIG = TrainingConfig(epochs=1, steps_per_epoch=12_001, batch=10)


@pytest.fixture
def mock_triton_support(monkeypatch):
    """Simulate a GPU of compute capability 8.0, and a C compiler."""
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (8, 0))
    monkeypatch.setenv("CC", sys.executable)


@pytest.mark.usefixtures("mock_triton_support")
@pytest.mark.parametrize(
    ("changes", "expected"),
    [
        ({}, True),
        ({"steps_per_epoch": 11_999}, False),
        ({"steps_per_epoch": 6_001, "epochs": 2}, True),
        ({"batch": 9}, False),
        ({"batch": 1, "epochs": 2}, True),
        ({"compile": False}, False),
        ({"compile": True, "batch": 1, "steps_per_epoch": 1}, True),
    ],
)
def test_should_compile_near_break_even_follows_saved_time_unless_configured(changes, expected):
    assert should_compile(replace(CONFIG, **changes), COST, GPU) is expected


@pytest.mark.usefixtures("mock_triton_support")
def test_should_compile_with_two_workers_uses_batch_size_per_worker(monkeypatch):
    monkeypatch.setattr(distributed, "get_world_size", lambda: 2)
    assert not should_compile(CONFIG, COST, GPU)
    assert should_compile(replace(CONFIG, batch=20), COST, GPU)


@pytest.mark.usefixtures("mock_triton_support")
def test_should_compile_below_compute_capability_8_returns_false(monkeypatch):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda device: (7, 5))
    assert not should_compile(CONFIG, COST, GPU)


@pytest.mark.usefixtures("mock_triton_support")
def test_should_compile_without_c_compiler_returns_false(monkeypatch, tmp_path):
    monkeypatch.delenv("CC")
    monkeypatch.setenv("PATH", str(tmp_path))
    assert not should_compile(CONFIG, COST, GPU)


@pytest.mark.parametrize(("name", "kind"), [("spectnt", "stft"), ("cnn", "chroma")])
def test_forward_and_loss_with_fullgraph_compile_without_graph_break(name, kind):
    trainer = build_noise_trainer(name, kind)
    network, batch = trainer.network, trainer.load_batch()

    def compute_loss(batch):
        terms = network.loss(network(batch.frames.float(), batch.mask), batch.targets)
        return sum(term.total / term.count for term in terms.values())

    assert torch.compile(compute_loss, fullgraph=True, backend="eager")(batch).isfinite()


def test_compile_network_for_a_second_run_compiles_nothing_and_shares_the_weights(monkeypatch):
    graphs = []

    def record_graph(graph, inputs, mode):
        graphs.append(graph)
        return graph.forward

    monkeypatch.setattr(torch, "compile", partial(torch.compile, backend=record_graph))
    graph_counts = []
    for _ in range(2):
        trainer = build_noise_trainer("spectnt", stochastic=False)
        expected = compute_flat_gradient(trainer)
        trainer.forward_pass = compile_network(trainer.network)
        torch.testing.assert_close(compute_flat_gradient(trainer), expected)
        predict_curves(trainer.network.eval(), trainer.sampler.songs[0].features(), 12)
        graph_counts.append(len(graphs))
    assert graph_counts == [1, 1]
