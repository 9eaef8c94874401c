import pytest
import torch

from models.features.spec import SPECS
from tests.models.builders import build_small_spectnt


@pytest.mark.parametrize("front_end", [{"strided": False}, {"pool_first": True}])
@pytest.mark.parametrize("kind", ["stft", "mel"])
def test_spectral_front_end_with_any_pooling_outputs_one_frame_per_stride(kind, front_end):
    network = build_small_spectnt(kind, **front_end)
    frames = torch.rand(1, 5 * network.stride, SPECS[kind].bins)
    assert network(frames, torch.ones(1, 5, dtype=bool)).shape == (1, 5, 8)


def test_chroma_front_end_with_transposed_input_is_unchanged():
    front_end, chroma = build_small_spectnt("chroma").front_end, torch.rand(1, 40, 2, 12)
    torch.testing.assert_close(
        front_end(chroma.flatten(2)), front_end(chroma.roll(5, 3).flatten(2))
    )
