import pytest
import torch

from models.layers.transformer import Dropout


def test_dropout_called_twice_draws_independent_masks_at_its_probability():
    torch.manual_seed(0)
    first, second = (Dropout(0.15)(torch.ones(200_000)) for _ in range(2))
    assert first.mean() == pytest.approx(1, abs=0.01)
    assert (first == 0).float().mean() == pytest.approx(0.15, abs=0.005)
    assert ((first == 0) & (second == 0)).float().mean() == pytest.approx(0.15**2, abs=0.003)
