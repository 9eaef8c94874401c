"""The training loop for CPUs and GPUs. It needs only torch and numpy."""

import copy
import ctypes
import platform
import time
from collections import defaultdict
from collections.abc import Callable
from operator import itemgetter
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.optim import lr_scheduler

from models.devices import get_device
from models.layers.normalization import fit_standardizers
from models.networks.base import LossTerm, Network
from models.training import distributed
from models.training.batch_loader import Batch, BatchLoader
from models.training.compilation import compile_network, should_compile
from models.training.config import TrainingConfig
from models.training.fine_tuning import FineTuning
from models.training.muon import Muon
from models.training.resources import compute_feature_budget, measure_step_cost
from models.training.sampler import Sampler

OPTIMISERS = {"adam": torch.optim.AdamW, "muon": Muon}
LOGS_PER_EPOCH = 10
# A CPU splits a batch into passes with this many bytes of activations, which bounds its memory.
CPU_PASS_BYTES = 100e6
MAX_STATISTICS_SONGS = 32  # from which the means and deviations of embeddings are computed

State = dict[str, Any]
Losses = dict[str, Tensor]


class DivergenceError(ArithmeticError):
    """The loss is not finite. Every worker raises this at the same step."""


def configure_allocator() -> None:
    """Raise glibc's mmap and trim thresholds, so that freed memory is reused without faults."""
    if platform.libc_ver()[0] == "glibc":
        for threshold in (-1, -3):  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD
            ctypes.CDLL(None).mallopt(threshold, 2**30)


class Trainer:
    """Trains a network, which is already on its device.

    Args:
        network: The network to train in place.
        sampler: The source of examples.
        config: The training configuration.
        gpu_fraction: The fraction of the GPU's memory that this run may use.
        fine_tuning: The starting point, if `network` has received a model's weights.
    """

    def __init__(
        self,
        network: Network,
        sampler: Sampler,
        config: TrainingConfig,
        gpu_fraction: float = 1.0,
        fine_tuning: FineTuning | None = None,
    ) -> None:
        configure_allocator()
        self.network, self.sampler, self.config = network, sampler, config
        self.device = get_device(network)
        is_gpu = self.device.type == "cuda"
        self.bf16 = config.precision == "bf16" or (
            config.precision == "auto" and is_gpu and torch.cuda.is_bf16_supported(False)
        )
        self.fine_tuning = fine_tuning
        if fine_tuning:
            fine_tuning.enable_new_classes()
        songs = sampler.songs[:: -(-len(sampler.songs) // MAX_STATISTICS_SONGS)]
        fit_standardizers(network, (song.features().frames for song in songs))
        distributed.broadcast_state(network)
        self.averaged = copy.deepcopy(network) if config.average else network
        self.optimiser = OPTIMISERS[config.optimiser](
            self._group_parameters(),
            config.learning_rate,
            weight_decay=config.weight_decay,
            fused=True,
        )
        self.schedule: lr_scheduler.LRScheduler = (
            lr_scheduler.ReduceLROnPlateau(self.optimiser, "max", factor=0.9, patience=2)
            if config.schedule == "plateau"
            else lr_scheduler.LambdaLR(self.optimiser, self._compute_one_cycle_factor)
        )
        self.batch_indices = range(
            distributed.get_rank(), config.batch, distributed.get_world_size()
        )
        self.cost = measure_step_cost(network, sampler.chunk_s)
        is_compiled = (
            is_gpu and network.static_step and should_compile(config, self.cost, self.device)
        )
        self.forward_pass = compile_network(network) if is_compiled else network
        budget_bytes = compute_feature_budget(sampler, config, self.cost, self.device, gpu_fraction)
        self.loader = BatchLoader(sampler, self.device, budget_bytes)
        self.step = 0
        self.log: list[dict[str, float]] = []
        self.best: State = {"score": -np.inf}

    def _group_parameters(self) -> list[dict[str, Any]]:
        """Return the optimiser's groups of parameters that are not frozen, by learning rate."""
        groups = defaultdict(list)
        for name, parameter in self.network.named_parameters():
            if parameter.requires_grad:
                factor = self.fine_tuning.get_learning_rate_factor(name) if self.fine_tuning else 1
                groups[factor * self.config.learning_rate].append(parameter)
        return [{"params": parameters, "lr": rate} for rate, parameters in groups.items()]

    def _compute_one_cycle_factor(self, step: int) -> float:
        """Rise linearly over the first tenth of the steps, and then fall to zero."""
        progress = (step + 0.5) / self.config.steps
        return max(0.0, min(progress / 0.1, (1 - progress) / 0.9))

    def _get_stateful_parts(self) -> dict[str, Any]:
        return {n: getattr(self, n) for n in ("network", "averaged", "optimiser", "schedule")}

    def state_dict(self) -> State:
        """Return a checkpoint. All random draws follow from the step, so it has no generator."""
        parts = {name: part.state_dict() for name, part in self._get_stateful_parts().items()}
        return {**parts, "step": self.step, "log": self.log, "best": self.best}

    def load_state_dict(self, state: State) -> None:
        """Resume from a checkpoint."""
        for name, part in self._get_stateful_parts().items():
            part.load_state_dict(state[name])
        self.step, self.log, self.best = state["step"], state["log"], state["best"]

    def add_candidate(self, network: Network, score: float) -> None:
        """Make the weights of `network` the best so far if their validation `score` is higher."""
        if score > self.best["score"]:
            weights = copy.deepcopy(network.state_dict())
            epoch = self.step // self.config.steps_per_epoch
            self.best = {"score": score, "epoch": epoch, "weights": weights}

    def load_batch(self) -> Batch:
        """Return this worker's part of the next step's batch."""
        return self.loader.load_batch(self.step, self.batch_indices)

    def compute_gradients(self, batch: Batch) -> Losses:
        """Set the gradient of all workers' batch, and return this worker's part of each loss."""
        self.optimiser.zero_grad()
        batch_size, frame_count = batch.mask.shape
        pass_size = batch_size
        if self.device.type == "cpu":
            pass_size = max(1, int(CPU_PASS_BYTES / self.cost.bytes_per_frame / frame_count))
        counts = None
        if pass_size < batch_size or distributed.get_world_size() > 1:
            # Counts depend on the targets alone, so any outputs give them.
            zeros = torch.zeros(*batch.mask.shape, *self.cost.output_shape, device=self.device)
            terms = self._compute_loss(zeros, zeros, batch)
            counts = distributed.all_reduce_sum(_stack_counts(terms))
        losses: dict[str, Any] = defaultdict(float)
        for first in range(0, batch_size, pass_size):
            part = batch.map_tensors(itemgetter(slice(first, first + pass_size)))
            for name, loss in self._run_pass(part, counts).items():
                losses[name] += loss
        distributed.all_reduce_gradients(self.network.parameters())
        return losses

    def _run_pass(self, batch: Batch, counts: Tensor | None) -> Losses:
        """Accumulate gradients. `counts` are the whole batch's, or None if `batch` is all of it."""
        with torch.autocast(self.device.type, torch.bfloat16, self.bf16):
            teacher_outputs = (
                self.fine_tuning.predict_teacher_outputs(batch) if self.fine_tuning else None
            )
            outputs = self.forward_pass(batch.frames.float(), batch.mask)
        terms = self._compute_loss(outputs.float(), teacher_outputs, batch)
        counts = _stack_counts(terms) if counts is None else counts
        losses = torch.stack([term.total for term in terms.values()]) / counts.clamp(min=1e-9)
        losses.sum().backward()
        return dict(zip(terms, losses.detach(), strict=True))

    def _compute_loss(
        self, outputs: Tensor, teacher_outputs: Tensor | None, batch: Batch
    ) -> dict[str, LossTerm]:
        terms = self.network.loss(outputs, batch.targets)
        if self.fine_tuning:
            return terms | self.fine_tuning.compute_loss(outputs, teacher_outputs, batch)
        return terms

    def train_step(self, batch: Batch) -> Losses:
        """Take one optimiser step, and return this worker's part of each loss."""
        entropy = np.random.SeedSequence([self.sampler.seed, self.step, distributed.get_rank()])
        seed = int(entropy.generate_state(1)[0])
        # A network on a GPU may also draw from the CPU's generator.
        torch.default_generator.manual_seed(seed)
        if self.device.type == "cuda":
            torch.cuda.default_generators[self.device.index].manual_seed(seed)
        losses = self.compute_gradients(batch)
        if self.config.clip:
            torch.nn.utils.clip_grad_norm_(self.network.parameters(), self.config.clip)
        self.optimiser.step()
        self.step += 1
        if self.config.schedule == "one_cycle":
            self.schedule.step()
        if self.config.average:
            # The decay starts low, so that the initial weights leave the average quickly.
            decay = min(self.config.average, self.step / (self.step + 10))
            update = torch.optim.swa_utils.get_ema_multi_avg_fn(decay)
            update(list(self.averaged.parameters()), list(self.network.parameters()), None)
        return losses

    def fit(
        self,
        validate: Callable[[Network], float],
        checkpoint: Callable[[State], None] = lambda state: None,
        progress: Callable[[int], None] = lambda step: None,
    ) -> None:
        """Train to the last step, and leave the network with the weights of its best epoch.

        Args:
            validate: Returns a network's validation score after each epoch; higher is better.
            checkpoint: Receives the trainer's state after each epoch.
            progress: Receives the number of finished steps after each step.

        Raises:
            DivergenceError: If the loss is not finite.
        """
        epoch_steps = self.config.steps_per_epoch
        pending_losses = []
        self.network.train()
        while self.step < self.config.steps:
            pending_losses.append(self.train_step(self.load_batch()))
            progress(self.step)
            if self.step % epoch_steps % max(1, epoch_steps // LOGS_PER_EPOCH) == 0:
                self._log_losses(pending_losses)
                pending_losses = []
            if self.step % epoch_steps == 0:
                self._end_epoch(validate(self.averaged.eval()))
                checkpoint(self.state_dict())
                self.network.train()
        self.network.load_state_dict(self.best["weights"])
        self.network.eval()

    def _log_losses(self, steps: list[dict[str, Tensor]]) -> None:
        means = torch.stack([torch.stack(list(losses.values())) for losses in steps]).mean(0)
        values = distributed.all_reduce_sum(means).tolist()
        if not np.isfinite(values).all():
            raise DivergenceError(
                f"the loss is NaN or infinite by step {self.step}: lower training.learning_rate"
            )
        row = {f"loss/{name}": value for name, value in zip(steps[0], values, strict=True)}
        row |= {"loss": sum(values), "learning_rate": self.optimiser.param_groups[0]["lr"]}
        self.log.append({"step": self.step, "time_s": time.time(), **row})

    def _end_epoch(self, score: float) -> None:
        self.log[-1]["validation/score"] = score
        if isinstance(self.schedule, lr_scheduler.ReduceLROnPlateau):
            self.schedule.step(score)
        self.add_candidate(self.averaged, score)


def _stack_counts(terms: dict[str, LossTerm]) -> Tensor:
    return torch.stack([term.count.detach().float() for term in terms.values()])
