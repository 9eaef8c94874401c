"""The size of a training step, and the memory budget and GPU sharing that follow from it."""

from typing import NamedTuple

import torch
from torch import Tensor

from models.devices import get_device
from models.networks.base import Network
from models.networks.chunks import count_chunk_frames
from models.training import distributed
from models.training.config import TrainingConfig
from models.training.sampler import Sampler

TYPICAL_SONG_S = 240.0
PROBED_SONG_S = 60.0
CPU_FEATURE_BYTES = 100e6
GPU_MEMORY_FRACTION = 0.8  # the rest allows for fragmentation
GPU_RESERVED_BYTES = 2e9  # for a run's CUDA context and inference
GPU_SATURATING_BYTES = 2e9  # estimated activations per step at which one run keeps a GPU busy
MAX_RUNS_PER_GPU = 4  # with GPU_RESERVED_BYTES each, these fit on a GPU of 16 GB


class StepCost(NamedTuple):
    """What one example costs in a float32 training step.

    Attributes:
        bytes_per_frame: Bytes that the forward pass saves for the backward pass, per output frame.
        frame_count: Output frames in a chunk, or in a typical song.
        output_shape: Shape of the network's output for one frame.
    """

    bytes_per_frame: float
    frame_count: int
    output_shape: tuple[int, ...]

    def estimate_bytes(self, batch_size: int) -> float:
        """Return the bytes of activations that a batch of `batch_size` examples saves."""
        return self.bytes_per_frame * self.frame_count * batch_size


def measure_step_cost(network: Network, chunk_s: float) -> StepCost:
    """Run one forward pass in training mode, on a synthetic example of `chunk_s` seconds."""
    frame_count = count_chunk_frames(network, PROBED_SONG_S if network.whole_song else chunk_s)
    generator, device = torch.Generator().manual_seed(0), get_device(network)
    frames = torch.rand(1, frame_count * network.stride, network.spec.bins, generator=generator)
    mask = torch.ones(1, frame_count, dtype=torch.bool, device=device)
    sizes = [1]
    with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.nbytes), Tensor):
        outputs = network.train()(frames.to(device), mask)
    return StepCost(
        sum(sizes) / frame_count,
        count_chunk_frames(network, TYPICAL_SONG_S) if network.whole_song else frame_count,
        outputs.shape[2:],
    )


def count_worker_examples(config: TrainingConfig) -> int:
    """Return the size of the largest part of a batch that one worker gets."""
    return -(-config.batch // distributed.get_world_size())


def count_runs_per_gpu(network: Network, config: TrainingConfig, chunk_s: float) -> int:
    """Return how many concurrent runs of this size raise one GPU's throughput."""
    if not list(network.parameters()):
        return MAX_RUNS_PER_GPU
    step_bytes = measure_step_cost(network, chunk_s).estimate_bytes(config.batch)
    return max(1, min(int(GPU_SATURATING_BYTES / step_bytes), MAX_RUNS_PER_GPU))


def compute_feature_budget(
    sampler: Sampler,
    config: TrainingConfig,
    cost: StepCost,
    device: torch.device,
    gpu_fraction: float,
) -> float:
    """Return the bytes of features to keep on `device`, if the run may use `gpu_fraction` of it."""
    frame_bytes = torch.float16.itemsize * sampler.spec.bins
    if device.type == "cpu":
        # With only some songs resident every batch is gathered twice, which costs a CPU more.
        frame_count = sum(song.duration_s for song in sampler.songs) / sampler.spec.hop_s
        return CPU_FEATURE_BYTES if frame_count * frame_bytes < CPU_FEATURE_BYTES else 0
    torch.cuda.empty_cache()
    free_bytes, total_bytes = torch.cuda.mem_get_info(device)
    available_bytes = min(free_bytes, gpu_fraction * total_bytes)
    batch_size = count_worker_examples(config)
    return min(
        GPU_MEMORY_FRACTION * available_bytes
        - GPU_RESERVED_BYTES
        - cost.estimate_bytes(batch_size),
        # A short run reads less by streaming its examples.
        config.steps * batch_size * cost.frame_count * sampler.stride * frame_bytes,
    )
