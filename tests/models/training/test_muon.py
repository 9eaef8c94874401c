import copy

import torch

from models.training.muon import Muon


def test_muon_step_with_matrix_and_bias_equals_torch_muon_and_adamw():
    torch.manual_seed(0)
    layers = [torch.nn.Linear(32, 48)]
    layers.append(copy.deepcopy(layers[0]))
    initial_weight, options = layers[0].weight.detach().clone(), {"lr": 0.01, "weight_decay": 0.1}
    optimisers = (
        Muon(layers[0].parameters(), **options),
        torch.optim.Muon([layers[1].weight], **options, adjust_lr_fn="match_rms_adamw"),
        torch.optim.AdamW([layers[1].bias], **options),
    )
    for _ in range(3):
        x, output_gradient = torch.randn(200, 32), torch.randn(200, 48)
        for layer in layers:
            layer.zero_grad()
            layer(x).backward(output_gradient)
        for optimiser in optimisers:
            optimiser.step()
    actual, expected = (layer.weight - initial_weight for layer in layers)
    assert (
        actual - expected
    ).norm() < 0.05 * expected.norm()  # torch.optim.Muon computes in bfloat16
    torch.testing.assert_close(layers[0].bias, layers[1].bias)
