"""Two gloo workers, in separate processes."""

from datetime import timedelta

import pytest
import torch

from models.training import distributed
from tests.models.builders import DEVICES, build_spectnt_trainer

TIMEOUT = timedelta(minutes=5)
# For each parameter, the gradient on rank 0 and on rank 1. Rank 0 lacks none in "one_missing".
GRADIENT_CASES = {
    "one_missing": [([1.0, 2.0], [10.0, 20.0]), ([3.0, 4.0], None)],
    "mixed": [(None, None), ([1.0, 2.0], None), (None, [3.0, 4.0]), ([1.0, 2.0], [-1.0, -2.0])],
}


def reduce_gradients(gradients, device):
    parameters = [torch.zeros(2, device=device, requires_grad=True) for _ in gradients]
    for parameter, gradient in zip(parameters, gradients, strict=True):
        parameter.grad = None if gradient is None else torch.tensor(gradient, device=device)
    distributed.all_reduce_gradients(iter(parameters))
    return [None if parameter.grad is None else parameter.grad.tolist() for parameter in parameters]


def record_training(trainer):
    """Return the first step's gradient of each parameter, and the log and weights after `fit`."""
    trainer.compute_gradients(trainer.load_batch())
    gradients = {name: p.grad.cpu().clone() for name, p in trainer.network.named_parameters()}
    trainer.fit(lambda network: 0)
    weights = torch.nn.utils.parameters_to_vector(trainer.network.parameters()).detach().cpu()
    return {
        "gradients": gradients,
        "losses": [row["loss"] for row in trainer.log],
        "weights": weights,
    }


def build_deterministic_trainer(device):
    return build_spectnt_trainer(False, device, precision="fp32", epochs=1)


def run_worker(rank, directory, device):
    store_url = f"file://{directory}/store"
    torch.distributed.init_process_group("gloo", store_url, TIMEOUT, world_size=2, rank=rank)
    result = record_training(build_deterministic_trainer(device))
    for name, pairs in GRADIENT_CASES.items():
        result[name] = reduce_gradients([pair[rank] for pair in pairs], device)
    torch.save(result, directory / f"{rank}.pt")
    torch.distributed.barrier()
    torch.distributed.destroy_process_group()


@pytest.fixture(scope="module", params=DEVICES)
def device(request):
    return request.param


@pytest.fixture(scope="module")
def worker_results(device, tmp_path_factory):
    """Each rank's result. All tests share the two processes, which take seconds to start."""
    directory = tmp_path_factory.mktemp("workers")
    with pytest.MonkeyPatch.context() as monkeypatch:
        monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
        torch.multiprocessing.spawn(run_worker, (directory, device), nprocs=2)
    return [torch.load(directory / f"{rank}.pt") for rank in range(2)]


def test_trainer_with_two_workers_equals_one_worker_with_whole_batch(worker_results, device):
    trainer = build_deterministic_trainer("cpu")
    batches = [trainer.loader.load_batch(0, range(rank, 6, 2)) for rank in range(2)]
    label_counts = [batch.targets.label_mask.sum() for batch in batches]
    assert label_counts[0] != label_counts[1], "with equal counts a mean of means would pass too"
    expected, tolerance = record_training(trainer), 1e-6 if device == "cpu" else 2e-3
    for actual in worker_results:
        torch.testing.assert_close(
            actual["gradients"], expected["gradients"], atol=tolerance, rtol=0
        )
        if device == "cpu":  # convolutions on a GPU use TF32, which rounds too much for these
            for name, gradient in expected["gradients"].items():
                # The absolute term is for the key biases, whose gradient is only rounding error.
                error = (actual["gradients"][name] - gradient).norm()
                assert error < 1e-4 * gradient.norm() + 1e-8, name
            assert actual["losses"] == pytest.approx(expected["losses"], rel=1e-4)


def test_fit_with_two_workers_ends_with_identical_weights_and_losses(worker_results):
    first, second = worker_results
    assert torch.equal(first["weights"], second["weights"])
    assert first["losses"] == second["losses"]


def test_all_reduce_gradients_with_gradient_on_one_worker_gives_it_to_both(worker_results):
    for result in worker_results:
        assert result["one_missing"] == [[11, 22], [3, 4]]
        assert result["mixed"][1:] == [[1, 2], [3, 4], [0, 0]]


def test_all_reduce_gradients_with_gradient_on_no_worker_leaves_none(worker_results):
    assert [result["mixed"][0] for result in worker_results] == [None, None]
