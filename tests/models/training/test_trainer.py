import copy
import io

import numpy as np
import pytest
import torch

from models.training import trainer as trainer_module
from models.training.trainer import DivergenceError
from tests.models.builders import (
    DEVICES,
    build_noise_trainer,
    build_spectnt_trainer,
    compute_flat_gradient,
)


def fit_and_serialize_checkpoints(trainer, validate):
    def save_checkpoint(state):
        torch.save(state, buffer := io.BytesIO())
        checkpoints.append(buffer.getvalue())

    checkpoints = []
    trainer.fit(validate, save_checkpoint)
    return checkpoints


def resume_from_checkpoint(trainer, checkpoint, validate):
    torch.manual_seed(123)  # the global generator's state must not affect the result
    trainer.load_state_dict(torch.load(io.BytesIO(checkpoint), "cpu", weights_only=True))
    trainer.fit(validate)


def test_compute_gradients_in_several_passes_equals_one_pass(monkeypatch):
    expected = compute_flat_gradient(build_spectnt_trainer(stochastic=False))
    monkeypatch.setattr(trainer_module, "CPU_PASS_BYTES", 1)
    np.testing.assert_allclose(
        compute_flat_gradient(build_spectnt_trainer(stochastic=False)), expected, atol=1e-6
    )


@pytest.mark.cuda
def test_compute_gradients_on_cuda_equals_cpu():
    on_gpu = build_spectnt_trainer(stochastic=False, device="cuda", precision="fp32")
    np.testing.assert_allclose(
        compute_flat_gradient(on_gpu),
        compute_flat_gradient(build_spectnt_trainer(stochastic=False)),
        atol=2e-3,
    )


@pytest.mark.cuda
@pytest.mark.parametrize("optimiser", ["adam", "muon"])
def test_train_step_on_cuda_never_synchronises(optimiser):
    trainer = build_noise_trainer(
        "spectnt", "stft", "cuda", optimiser=optimiser, clip=1, average=0.9
    )
    for _ in range(12):
        trainer.train_step(trainer.load_batch())
    trainer.step = 0
    torch.cuda.set_sync_debug_mode("error")
    try:
        losses = [trainer.train_step(trainer.load_batch())["boundary"] for _ in range(12)]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert len(torch.stack(losses).unique()) == 12


@pytest.mark.parametrize("optimiser", ["adam", "muon"])
@pytest.mark.parametrize("device", DEVICES)
def test_fit_with_either_optimiser_reduces_loss(device, optimiser):
    trainer = build_spectnt_trainer(
        device=device, epochs=1, steps_per_epoch=60, optimiser=optimiser
    )
    trainer.fit(lambda network: 0)
    assert trainer.log[-1]["loss"] < 0.6 * trainer.log[0]["loss"]


def test_fit_with_score_plateau_lowers_learning_rate_and_keeps_best_epoch():
    scores, weights = iter([0.1, 0.5, 0.2, 0.2, 0.2, 0.2]), []

    def validate(network):
        weights.append(copy.deepcopy(network.state_dict()))
        return next(scores)

    (trainer := build_spectnt_trainer(epochs=6, steps_per_epoch=1)).fit(validate)
    torch.testing.assert_close(trainer.network.state_dict(), weights[1])
    assert [row["learning_rate"] for row in trainer.log] == pytest.approx([0.01] * 5 + [0.009])


def test_fit_with_nan_loss_raises_divergence_error():
    trainer = build_spectnt_trainer()
    trainer.network.head.bias.data.fill_(torch.nan)
    with pytest.raises(DivergenceError, match="NaN"):
        trainer.fit(lambda network: 0)


@pytest.mark.parametrize(
    "config", [{}, {"schedule": "one_cycle", "average": 0.9, "optimiser": "muon"}]
)
def test_fit_resumed_from_checkpoint_equals_uninterrupted_run(config):
    def compute_score(network):
        return float(network.head.weight.detach().abs().sum())

    uninterrupted, resumed = build_spectnt_trainer(**config), build_spectnt_trainer(**config)
    checkpoints = fit_and_serialize_checkpoints(uninterrupted, compute_score)
    resume_from_checkpoint(resumed, checkpoints[0], compute_score)
    torch.testing.assert_close(
        resumed.network.state_dict(), uninterrupted.network.state_dict(), rtol=0, atol=0
    )
    assert [row["loss"] for row in resumed.log] == [row["loss"] for row in uninterrupted.log]
    assert [row["step"] for row in resumed.log] == list(range(1, 13))


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("name", "compile"), [("spectnt", False), ("spectnt", True), ("whole_song", False)]
)
def test_fit_resumed_on_cuda_draws_the_same_random_numbers(name, compile):
    config = {"epochs": 2, "precision": "fp32", "compile": compile}
    uninterrupted, resumed = (build_noise_trainer(name, device="cuda", **config) for _ in range(2))
    checkpoints = fit_and_serialize_checkpoints(uninterrupted, lambda network: 0)
    resume_from_checkpoint(resumed, checkpoints[0], lambda network: 0)
    # GPU sums have no fixed order. Another dropout mask changes a loss by over 1e-3.
    expected = pytest.approx([row["loss"] for row in uninterrupted.log], rel=1e-4)
    assert [row["loss"] for row in resumed.log] == expected


def test_training_config_with_negative_clip_raises():
    with pytest.raises(ValueError, match="clip must be at least 0"):
        build_noise_trainer("cnn", clip=-1)
