"""The configuration of a training run."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class TrainingConfig:
    """The keys under `training`. The defaults are the paper's."""

    epochs: int = 100  # with `init_from`, 0 keeps that model unchanged
    steps_per_epoch: int = 500
    batch: int = 128  # over all workers
    learning_rate: float = 5e-4
    optimiser: Literal["adam", "muon"] = "adam"
    schedule: Literal["plateau", "one_cycle"] = "plateau"
    weight_decay: float = 0.0
    average: float = 0.0  # decay of a moving average of the weights; the model stores the average
    clip: float | None = None  # of the gradient's norm
    precision: Literal["auto", "fp32", "bf16"] = "auto"  # auto: bf16 on a GPU that has it
    compile: bool | Literal["auto"] = "auto"  # GPU only; auto: if it shortens the run

    def __post_init__(self) -> None:
        if min(self.steps_per_epoch, self.batch, self.learning_rate) <= 0 or self.epochs < 0:
            raise ValueError("epochs, steps_per_epoch, batch and learning_rate must be above 0")
        if not 0 <= self.average < 1 or self.weight_decay < 0:
            raise ValueError("average must be from 0 to below 1, and weight_decay at least 0")
        if self.clip is not None and self.clip < 0:
            raise ValueError(f"clip must be at least 0, or null for no clipping, not {self.clip}")

    @property
    def steps(self) -> int:
        """The number of optimiser steps in the whole run."""
        return self.epochs * self.steps_per_epoch


@dataclass(frozen=True)
class FineTuningConfig:
    """The keys under `fine_tuning`, which apply with `init_from`.

    Attributes:
        distillation: Weight of the loss towards the starting model's outputs on unlabelled time.
        min_boundary_coverage: A song whose sections cover a smaller fraction of it supplies only
            classes, and its boundaries are distilled from the starting model.
        new_weight_factor: Multiple of the learning rate for weights that were not fully loaded.
        start_is_candidate: Whether validation may select the starting weights over every epoch.
    """

    distillation: float = 12.0
    min_boundary_coverage: float = 0.95
    new_weight_factor: float = 10.0
    start_is_candidate: bool = True

    def __post_init__(self) -> None:
        if self.distillation < 0 or self.new_weight_factor <= 0:
            raise ValueError("distillation must be at least 0, and new_weight_factor above 0")
        if not 0 <= self.min_boundary_coverage <= 1:
            raise ValueError("min_boundary_coverage must be from 0 to 1")
