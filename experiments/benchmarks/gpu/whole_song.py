"""The whole-song network on a GPU: a batch of synthetic songs against one song after another."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.utils.rnn import pad_sequence

from data_adapters.annotation import Annotation, Section
from experiments.benchmarks.common.measurement import Cost, compare_costs, measure_call
from models.features.spec import SPECS
from models.networks.base import Network
from models.networks.whole_song.network import WholeSong
from models.targets import Targets, build_targets

SPEC = SPECS["chroma"]
DURATIONS_S = np.linspace(180, 300, 8)
FORM = ("intro", "verse", "chorus", "verse", "chorus", "bridge", "chorus", "outro")
CHORD_FRAMES = 8
REPEATS = 10
REQUIRED_RATIO = 5.0

Song = tuple[Tensor, Annotation]
Batch = tuple[Tensor, Tensor, Targets]


def synthesize_song(duration_s: float, rng: np.random.Generator) -> Song:
    """Return synthetic chroma (frames, 24), in which sections of one label share their chords."""
    chord_count = round(duration_s / SPEC.hop_s / len(FORM) / CHORD_FRAMES)
    chords = {label: rng.random((chord_count, SPEC.bins)) ** 4 for label in dict.fromkeys(FORM)}
    chroma = 2 * np.concatenate([chords[label] for label in FORM]).repeat(CHORD_FRAMES, 0)
    section_s = chord_count * CHORD_FRAMES * SPEC.hop_s
    sections = [Section(n * section_s, (n + 1) * section_s, label) for n, label in enumerate(FORM)]
    chroma += 0.1 * rng.random(chroma.shape)
    return torch.tensor(chroma).float(), Annotation.from_sections(sections)


def collate_songs(songs: Sequence[Song], device: str) -> Batch:
    """Return padded frames (songs, time, 24), their mask (songs, time) and targets on `device`."""
    frames = pad_sequence([chroma for chroma, _ in songs], batch_first=True)
    positions = np.arange(frames.shape[1])
    mask = positions < np.array([[len(chroma)] for chroma, _ in songs])
    times_s = np.where(mask, SPEC.hop_s * positions, np.nan)
    targets = build_targets([annotation for _, annotation in songs], times_s, device)
    return frames.to(device), torch.from_numpy(mask).to(device), targets


def run_training(network: Network, batches: Sequence[Batch]) -> None:
    """Accumulate the gradients of `batches`, without an optimizer step."""
    network.zero_grad()
    for frames, mask, targets in batches:
        terms = network.loss(network(frames, mask), targets)
        torch.stack([term.total for term in terms.values()]).sum().backward()


@torch.inference_mode()
def run_inference(network: Network, batches: Sequence[Batch]) -> None:
    """Compute the curves of `batches`."""
    for frames, mask, _ in batches:
        network.curves(network(frames, mask))


def _measure_cost(function: Callable[[], None]) -> Cost:
    """Return the best time of `REPEATS` calls after a warm-up, and the GPU's peak memory."""

    def run_to_completion() -> None:
        torch.manual_seed(0)  # the same members in every call
        function()
        torch.cuda.synchronize()

    run_to_completion()
    torch.cuda.reset_peak_memory_stats()
    return Cost(
        measure_call(run_to_completion, REPEATS).seconds, torch.cuda.max_memory_allocated() / 2**20
    )


def measure_whole_song() -> dict[str, dict[str, Any]]:
    """Time 8 synthetic songs of 3 to 5 minutes as one batch, against a batch for each song.

    The network has default options and random weights. Training is the forward pass, the loss and
    the backward pass. Inference is the forward pass of three members at three tempos.

    Returns:
        The result of `compare_costs` for training and for inference. `peak_mb` is GPU memory.
    """
    rng = np.random.default_rng(0)
    songs = [synthesize_song(duration_s, rng) for duration_s in DURATIONS_S]
    batched = [collate_songs(songs, "cuda")]
    sequential = [collate_songs([song], "cuda") for song in songs]
    torch.manual_seed(0)
    network = WholeSong(SPEC, WholeSong.Options()).cuda()
    results = {}
    for name, run in (("training", run_training), ("inference", run_inference)):
        network.train(run is run_training)
        cost, baseline = (_measure_cost(partial(run, network, b)) for b in (batched, sequential))
        results[f"whole_song {name}"] = compare_costs(cost, baseline, REQUIRED_RATIO)
    return results
