"""The GPU path of the training step. Its preconditions are also tested on the CPU."""

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from tests.models.builders import STATIC_NETWORKS, build_noise_trainer, compute_flat_gradient


class ReadbackRecorder(TorchDispatchMode):
    """Records the operations whose result, or its shape, a GPU would have to send to the host."""

    def __init__(self):
        super().__init__()
        self.operations = []

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        if {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & {*operation.tags}:
            self.operations.append(operation)
        return operation(*args, **(kwargs or {}))


@pytest.mark.parametrize("kind", ["stft", "chroma"])
@pytest.mark.parametrize("name", STATIC_NETWORKS)
def test_static_step_on_cpu_reads_no_value_back_and_equals_eager_gradient(name, kind, monkeypatch):
    expected = compute_flat_gradient(build_noise_trainer(name, kind, stochastic=False))
    deterministic, stochastic = (
        build_noise_trainer(name, kind, stochastic=False),
        build_noise_trainer(name, kind),
    )
    monkeypatch.setattr(torch.compiler, "is_compiling", lambda: True)
    torch.testing.assert_close(compute_flat_gradient(deterministic), expected)
    with ReadbackRecorder() as recorder:
        stochastic.compute_gradients(stochastic.load_batch())
        int(torch.ones(()))
    assert recorder.operations == [torch.ops.aten._local_scalar_dense.default]


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("name", "kind", "is_compiled"),
    [
        *((name, kind, False) for name in STATIC_NETWORKS for kind in ("stft", "chroma")),
        ("spectnt", "stft", True),
    ],
)
def test_static_step_on_gpu_equals_cpu_gradient(name, kind, is_compiled, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    on_cpu, on_gpu = (
        build_noise_trainer(name, kind, device, False, precision="fp32", compile=is_compiled)
        for device in ("cpu", "cuda")
    )
    for step in range(5):  # a warm-up, the capture, and replays
        actual, expected = (compute_flat_gradient(trainer, step) for trainer in (on_gpu, on_cpu))
        assert (actual - expected).norm() < 0.005 * expected.norm()
