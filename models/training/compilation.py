"""When and how `torch.compile` is applied to the training step on a GPU."""

import os
import shutil
from collections.abc import Callable

import torch
from torch import Tensor

from models.networks.base import Network
from models.training.config import TrainingConfig
from models.training.resources import StepCost, count_worker_examples

# Estimates. CUDA graphs save the kernel launches, and fusion saves passes over the activations.
COMPILE_TIME_S = 120.0
SAVED_S_PER_STEP = 5e-3
SAVED_S_PER_BYTE = 5e-12
MAX_COMPILED_VARIANTS = 256  # of one network class in one process, as in a sweep over sizes


def should_compile(config: TrainingConfig, cost: StepCost, device: torch.device) -> bool:
    """Return whether a run on the GPU `device` is compiled.

    The whole run's size decides, not the steps left or what is cached: compiled and eager dropout
    draw different masks, so a resumed run must make the same decision.
    """
    if config.compile != "auto":
        return config.compile
    step_bytes = cost.estimate_bytes(count_worker_examples(config))
    return (
        config.steps * (SAVED_S_PER_STEP + SAVED_S_PER_BYTE * step_bytes) >= COMPILE_TIME_S
        # Triton needs compute capability 8.0 and a C compiler.
        and torch.cuda.get_device_capability(device) >= (8, 0)
        and any(map(shutil.which, (os.environ.get("CC", "gcc"), "clang")))
    )


def compile_network(network: Network) -> Callable[[Tensor, Tensor], Tensor]:
    """Return the forward pass of `network`, compiled with its backward pass as CUDA graphs.

    `network` itself stays uncompiled for inference, whose shapes vary. The compiled code is keyed
    by architecture and shapes, so later runs in this process reuse it.
    """
    torch._dynamo.config.recompile_limit = MAX_COMPILED_VARIANTS
    compiled = torch.compile(network, fullgraph=True, dynamic=False, mode="reduce-overhead")

    def run_forward_pass(frames: Tensor, mask: Tensor) -> Tensor:
        # The graphs may now overwrite the previous step's outputs and gradients.
        torch.compiler.cudagraph_mark_step_begin()
        return compiled(frames, mask)

    return run_forward_pass
