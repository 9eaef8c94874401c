"""Applying a function to batches of songs, on the cluster's CPUs or GPUs."""

from collections.abc import Callable, Iterator, Sequence
from itertools import batched
from typing import Any

from data_adapters.common.progress import show_progress
from orchestrator.cluster.connection import wait_for_task

# Connects to Ray, and returns whether tasks may use the cluster's GPUs.
Connect = Callable[[], bool | None]

CPU_BATCH_SIZE = 8
# Ray starts a process for each GPU task, which loads the weights again.
GPU_BATCH_SIZE = 64
GPUS_PER_TASK = 0.5  # one task decodes audio while the other uses the GPU


def map_batches[R](
    function: Callable[..., R],
    items: Sequence[object],
    connect: Connect | None,
    title: str,
    prefers_gpu: bool = False,
) -> Iterator[R]:
    """Yield `function(batch, device=...)` for each batch of `items`, in order of completion.

    Args:
        function: Takes a sequence of items, and `cpu` or `cuda`.
        items: The inputs.
        connect: Connects to Ray. With None, `function` runs in this process, on the CPU.
        title: Labels the progress bar.
        prefers_gpu: Whether to run on GPUs if the cluster has any.
    """
    if connect is None:
        yield from (
            function(batch, device="cpu") for batch in batched(items, CPU_BATCH_SIZE, strict=False)
        )
        return
    import ray

    uses_gpu = connect() and prefers_gpu
    task: Any = ray.remote(num_gpus=GPUS_PER_TASK if uses_gpu else 0)(_call_on_device)
    sizes = {
        task.remote(function, batch, "cuda" if uses_gpu else "cpu"): len(batch)
        for batch in batched(items, GPU_BATCH_SIZE if uses_gpu else CPU_BATCH_SIZE, strict=False)
    }
    with show_progress(title, len(items)) as progress_bar:
        while sizes:
            [finished], _ = wait_for_task(list(sizes))
            try:
                yield ray.get(finished)
            except ray.exceptions.RayTaskError as error:
                raise error.cause from None  # such as ENOSPC, without Ray's traceback
            progress_bar.advance(sizes.pop(finished))


def _call_on_device[R](function: Callable[..., R], batch: Sequence[object], device: str) -> R:
    return function(batch, device=device)
