"""Execution of the analyzer's tasks: in this process, in a process pool, or on a Ray cluster."""

import multiprocessing
import os
import sys
import tempfile
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, as_completed
from concurrent.futures.process import BrokenProcessPool
from functools import lru_cache
from pathlib import Path

from pebble import ProcessExpired, ProcessPool

from data_adapters.errors import InputError
from models.inference.analysis import load_model
from orchestrator.analyzer.batch import Outcome, Task, run_task
from orchestrator.analyzer.discovery import list_input_files, read_model_spec

Outcomes = Iterator[tuple[Task, Outcome]]
CRASHED = "{}: its worker died, perhaps for lack of memory. Try it alone, or with fewer --jobs."
MAX_DEFAULT_CUDA_WORKERS = 4  # each holds its own CUDA context in GPU memory
# Never plain fork: this process has threads, and may have initialised CUDA.
START_METHOD = "forkserver" if sys.platform == "linux" else "spawn"


def run_tasks(
    tasks: Sequence[Task], jobs: int | None = None, address: str | None = None, device: str = "cpu"
) -> Outcomes:
    """Yield each task with its outcome, in order of completion.

    Args:
        tasks: At least one task. A single task always runs in this process.
        jobs: The number of worker processes; by default, one per core.
        address: The address of a Ray cluster, whose CPUs are used instead of local workers.
        device: The torch device of local workers.

    Raises:
        InputError: The model or `device` is unusable.
    """
    if address and len(tasks) > 1:
        load_model(tasks[0].model_path)  # reports an invalid model before Ray starts
        return run_on_cluster(tasks, address)
    core_count = os.process_cpu_count() or 1
    default_jobs = core_count if device == "cpu" else min(core_count, MAX_DEFAULT_CUDA_WORKERS)
    if (worker_count := min(jobs or default_jobs, len(tasks))) > 1:
        return run_in_pool(tasks, worker_count, device)
    run = _run_single_threaded if jobs == 1 else run_task
    return ((task, run(task, device)) for task in tasks)


def run_in_pool(tasks: Sequence[Task], worker_count: int, device: str) -> Outcomes:
    """Run `tasks` in `worker_count` processes. A worker that dies fails only its current task."""
    context = multiprocessing.get_context(START_METHOD)
    # The fork server imports torch once for all workers, and this process does not import it.
    context.set_forkserver_preload(["orchestrator.analyzer.preload"])
    pool = ProcessPool(worker_count, context=context)
    try:
        futures: dict[Future[Outcome], Task] = {
            pool.schedule(_run_single_threaded, (task, device)): task for task in tasks
        }
        for future in as_completed(futures):
            task = futures.pop(future)
            if isinstance(future.exception(), ProcessExpired | BrokenProcessPool):
                yield task, InputError(CRASHED.format(task.path))
            else:
                yield task, future.result()
    finally:
        pool.stop()
        pool.join()


def run_on_cluster(tasks: Sequence[Task], address: str) -> Outcomes:
    """Run `tasks` on Ray. Inputs and the model are sent as bytes, so no shared disk is needed."""
    import ray

    from orchestrator.cluster.connection import connect_to_ray, wait_for_task

    with connect_to_ray(address):
        remote = ray.remote(num_cpus=1, max_retries=1)(_run_on_file_copies)
        model = ray.put(tasks[0].model_path.read_bytes())
        spec, waiting = read_model_spec(tasks[0].model_path), deque(tasks)
        running: dict[ray.ObjectRef, Task] = {}
        while waiting or running:
            max_in_flight = 2 * ray.cluster_resources().get("CPU", 0) + 1
            while waiting and len(running) < max_in_flight:
                task = waiting.popleft()
                try:
                    paths = list_input_files(task.path, spec)
                    files = {name: path.read_bytes() for name, path in paths.items()}
                    running[remote.remote(task, files, model)] = task
                except OSError as error:
                    yield task, InputError(f"{task.path}: {error.strerror}. Check the path.")
            for reference in wait_for_task(list(running))[0]:
                task = running.pop(reference)
                try:
                    yield task, ray.get(reference)
                except (ray.exceptions.WorkerCrashedError, ray.exceptions.OutOfMemoryError):
                    yield task, InputError(CRASHED.format(task.path))


def _run_on_file_copies(task: Task, files: dict[Path, bytes], model: bytes) -> Outcome:
    with tempfile.TemporaryDirectory() as name:
        copy = Path(name) / "song" / task.path.name
        for relative_path, content in files.items():
            (file := copy.parent / relative_path).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(content)
        model_path = Path(_write_model_copy(model).name, "model")
        outcome = _run_single_threaded(task._replace(path=copy, model_path=model_path), "cpu")
    directories = str(copy.parent), str(task.path.parent)
    if isinstance(outcome, InputError):
        return InputError(str(outcome).replace(*directories))
    return outcome._replace(warnings=[text.replace(*directories) for text in outcome.warnings])


@lru_cache(maxsize=1)
def _write_model_copy(model: bytes) -> tempfile.TemporaryDirectory[str]:
    directory = tempfile.TemporaryDirectory()
    Path(directory.name, "model").write_bytes(model)
    return directory


def _run_single_threaded(task: Task, device: str) -> Outcome:
    import threadpoolctl
    import torch

    torch.set_num_threads(1)
    threadpoolctl.threadpool_limits(1)
    return run_task(task, device)
