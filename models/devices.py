"""Device queries and transfers, for code that runs on both a CPU and a GPU."""

from itertools import chain

import numpy as np
import torch
from torch import Tensor, nn


def get_device(module: nn.Module) -> torch.device:
    """Return the device of the module's parameters or buffers."""
    return next(chain(module.parameters(), module.buffers())).device


def copy_to_device(array: np.ndarray, device: torch.device | str) -> Tensor:
    """Return `array` as a tensor on `device`, without waiting for a GPU's queued work."""
    tensor = torch.from_numpy(array)
    if torch.device(device).type == "cuda":
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor


def is_eager_cpu(tensor: Tensor) -> bool:
    """Return whether `tensor` is processed by uncompiled CPU kernels.

    Only there can a layer read values back from a tensor at no cost.
    """
    return tensor.is_cpu and not torch.compiler.is_compiling()
