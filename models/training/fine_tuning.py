"""What fine-tuning adds to training: its starting point, and the targets for unlabelled time."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor

from data_adapters.annotation import Annotation
from data_adapters.errors import InputError
from models.networks.base import LossTerm, Network, Setting
from models.networks.transfer import (
    TRAINABLE_LOGIT_OFFSET,
    Transfer,
    freeze_parts,
    transfer_weights,
)
from models.training.batch_loader import Batch
from models.training.config import FineTuningConfig
from models.training.sampler import Song

if TYPE_CHECKING:
    from models.inference.model import Model  # imports pydantic, which the trainer does not need

BOUNDARY_METRIC_PREFIXES = ("HR", "CHR")


class SelectionRules(NamedTuple):
    """How validation selects an epoch and a decoder setting.

    Attributes:
        starting_settings: The settings for the starting weights: their own, if it applies.
        settings: The settings for trained weights.
        metric_names: The metrics whose mean is maximised.
    """

    starting_settings: Sequence[Setting]
    settings: Sequence[Setting]
    metric_names: Sequence[str]


class FineTuning:
    """Loads a starting model into a network, and keeps a copy of the result as a teacher.

    Args:
        network: A newly built network, on its device. It receives the weights.
        starting_model: The model that `init_from` names.
        frozen_parts: The value of `freeze`.
        config: The keys under `fine_tuning`.

    Attributes:
        transfer: The weights that were not loaded.
        teacher: The network before training. It behaves as the starting model does, unless
            `transfer` has unused weights.

    Raises:
        InputError: If no weight fits, or `frozen_parts` is invalid.
    """

    def __init__(
        self,
        network: Network,
        starting_model: "Model",
        frozen_parts: Collection[str],
        config: FineTuningConfig,
    ) -> None:
        self.network, self.starting_model, self.config = network, starting_model, config
        self.transfer: Transfer = transfer_weights(starting_model.network, network)
        if 0 < len(list(network.parameters())) == len(self.transfer.new_weights):
            raise InputError(
                f"init_from: no weight of that {starting_model.name} model fits this network: "
                "remove the keys under `network`, which default to the model's"
            )
        freeze_parts(network, frozen_parts, self.transfer)
        self.teacher = copy.deepcopy(network).requires_grad_(False)

    def enable_new_classes(self) -> None:
        """Raise the logits of new classes, so that training can make them the most probable."""
        if self.transfer.new_classes:
            transfer_weights(self.starting_model.network, self.network, TRAINABLE_LOGIT_OFFSET)

    def get_learning_rate_factor(self, parameter_name: str) -> float:
        """Return the multiple of `training.learning_rate` for one parameter."""
        is_new = parameter_name in (*self.transfer.new_weights, *self.transfer.extended_weights)
        return self.config.new_weight_factor if is_new else 1.0

    @property
    def has_teacher(self) -> bool:
        """Whether distillation is enabled, and the teacher has all of the starting weights."""
        return self.config.distillation > 0 and not self.transfer.unused_weights

    def prepare_songs(self, songs: Sequence[Song]) -> list[Song]:
        """Return the training songs, without the boundaries that the teacher's replace."""

        def prepare_annotation(song: Song, annotation: Annotation) -> Annotation:
            if self._has_reliable_boundaries(song, annotation):
                return annotation
            return replace(annotation, boundaries_s=(), boundary_spans=())

        return [
            song._replace(annotations=tuple(prepare_annotation(song, a) for a in song.annotations))
            for song in songs
        ]

    def choose_selection_rules(self, validation: Sequence[Song]) -> SelectionRules:
        """Return the rules for `validation`. The starting model's setting wins every tie.

        If most songs have no reliable boundaries, only label metrics count, and the decoder
        setting is not varied.
        """
        own, settings = self.starting_model.setting, list(self.network.settings())
        metric_names = self.network.selection_metrics
        if own.keys() != settings[0].keys():
            return SelectionRules(settings, settings, metric_names)
        label_metrics = [n for n in metric_names if not n.startswith(BOUNDARY_METRIC_PREFIXES)]
        reliable_count = sum(self._has_reliable_boundaries(s, s.annotations[0]) for s in validation)
        if label_metrics and 2 * reliable_count < len(validation):
            return SelectionRules([own], [own], label_metrics)
        return SelectionRules([own], [own, *(s for s in settings if s != own)], metric_names)

    def _has_reliable_boundaries(self, song: Song, annotation: Annotation) -> bool:
        if song.excerpt or not annotation.sections or not self.has_teacher:
            return True
        covered_s = sum(end_s - start_s for start_s, end_s in annotation.boundary_spans)
        return covered_s >= self.config.min_boundary_coverage * song.duration_s

    def predict_teacher_outputs(self, batch: Batch) -> Tensor | None:
        """Return the teacher's (batch, time, outputs), or None unless `has_teacher`.

        The random generators are left unchanged, so the trained network's next pass gets the same
        augmentation, dropout and ensemble member, and at first the same outputs.
        """
        if not self.has_teacher:
            return None
        device = batch.frames.device
        with torch.no_grad(), torch.random.fork_rng([device] if device.type == "cuda" else []):
            return self.teacher.train()(batch.frames.float(), batch.mask).float()

    def compute_loss(
        self, outputs: Tensor, teacher_outputs: Tensor | None, batch: Batch
    ) -> dict[str, LossTerm]:
        """Return the distillation loss of the frames whose class or boundary is not labelled."""
        if teacher_outputs is None or not self.has_teacher:
            return {}
        masks = batch.mask & ~batch.targets.boundary_mask, batch.mask & ~batch.targets.label_mask
        total = self.network.compute_distillation_loss(outputs, teacher_outputs, *masks)
        return {"distillation": LossTerm(self.config.distillation * total, batch.mask.sum())}
