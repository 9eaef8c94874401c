import torch

from experiments.benchmarks.common.plain_spectnt import build_plain_copy
from models.features.spec import SPECS
from models.inference.model import build_network
from tests.models.builders import build_small_spectnt


def test_forward_with_padded_batch_equals_stock_torch_layers():
    network, frames = build_small_spectnt(), torch.rand(2, 60, 513) * 10
    mask = torch.arange(10) < torch.tensor([[10], [7]])
    actual, expected = network(frames, mask), build_plain_copy(network).eval()(frames, mask)
    torch.testing.assert_close(actual[mask], expected[mask], atol=1e-4, rtol=1e-4)


def test_forward_at_default_size_attends_across_frequency_then_time():
    network, shapes = build_network("spectnt", SPECS["stft"], {}).eval(), []
    for layer in (network.blocks[0].spectral, network.blocks[0].temporal):
        layer.register_forward_hook(lambda _, inputs, __: shapes.append(tuple(inputs[0].shape)))
    assert network(torch.rand(1, 750, 513), torch.ones(1, 125, dtype=bool)).shape == (1, 125, 8)
    assert shapes == [(125, 1 + 16, 96), (1, 125, 96)]
