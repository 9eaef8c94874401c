"""Collective operations among the workers of one run. With one worker they do nothing."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


def get_rank() -> int:
    """Return this worker's index."""
    return dist.get_rank() if dist.is_initialized() else 0


def get_world_size() -> int:
    """Return the number of workers."""
    return dist.get_world_size() if dist.is_initialized() else 1


def all_reduce_sum(values: Tensor) -> Tensor:
    """Replace `values` by their sum over all workers, in place, and return them."""
    if get_world_size() > 1:
        dist.all_reduce(values)
    return values


def broadcast_state(module: torch.nn.Module) -> None:
    """Give every worker the parameters and buffers of rank 0."""
    if get_world_size() > 1:
        for tensor in module.state_dict().values():
            dense = tensor.contiguous()
            dist.broadcast(dense, 0)
            tensor.copy_(dense)


def all_reduce_gradients(parameters: Iterable[Tensor]) -> None:
    """Sum the gradients over all workers. One that no worker has computed stays None.

    Unlike `DistributedDataParallel`, this runs after the backward pass, so that the pass can be
    a CUDA graph. The networks have too few parameters for an overlap to gain anything.
    """
    if get_world_size() == 1:
        return
    parameters = list(parameters)
    gradients = [torch.zeros_like(p) if p.grad is None else p.grad for p in parameters]
    flags = gradients[0].new_ones(len(parameters))
    missing = [index for index, parameter in enumerate(parameters) if parameter.grad is None]
    if missing:
        flags[missing] = 0
    parts = [*(gradient.flatten() for gradient in gradients), flags]
    *sums, flags = all_reduce_sum(torch.cat(parts)).split([len(part) for part in parts])
    worker_counts = flags.tolist() if missing else [1] * len(parameters)
    for index, (parameter, gradient) in enumerate(zip(parameters, gradients, strict=True)):
        if worker_counts[index]:
            parameter.grad = gradient.copy_(sums[index].view(gradient.shape))


def map_shards[T, R](function: Callable[[Sequence[T]], Iterable[R]], items: Sequence[T]) -> list[R]:
    """Split `items` among the workers, and give every worker all results, in order.

    `function` takes one worker's items, and returns a result for each.
    """
    world_size = get_world_size()
    shards: list[Any] = [list(function(items[get_rank() :: world_size]))] * world_size
    if world_size > 1:
        dist.all_gather_object(shards, shards[0])
    return [shards[n % world_size][n // world_size] for n in range(len(items))]


def run_on_rank_zero[R](function: Callable[[], R]) -> R:
    """Call `function` on rank 0 only, and give every worker its result."""
    return map_shards(lambda calls: [call() for call in calls], [function])[0]
