"""The driver's and the workers' steps for a run that has a starting model."""

from collections.abc import Sequence
from typing import Any

import pandas as pd
from tabulate import tabulate

from data_adapters.errors import InputError
from data_adapters.track import Track
from models.networks.base import Network
from models.networks.transfer import describe_transfer
from models.training.fine_tuning import FineTuning
from orchestrator.config.schema import RunConfig, System
from orchestrator.config.starting_model import StartingModel
from orchestrator.data.dataset import Dataset
from orchestrator.data.training_songs import are_songs_known, find_seen_tracks
from orchestrator.runs.run import Run


def start_fine_tuning(
    network: Network, config: RunConfig, starting_model: StartingModel | None
) -> FineTuning | None:
    """Load `starting_model` into `network` and freeze its parts; None without a starting model."""
    if starting_model is None:
        return None
    return FineTuning(network, starting_model.load_model(), config.freeze, config.fine_tuning)


def is_trained(network: Network, config: RunConfig) -> bool:
    """Return whether a run has training steps, and weights that are not frozen."""
    return config.training.epochs > 0 and any(p.requires_grad for p in network.parameters())


def check_fine_tuning(fine_tuning: FineTuning, config: RunConfig) -> list[str]:
    """Return a phrase for each kind of weight that `fine_tuning` could not load.

    Raises:
        InputError: If the weights would receive features with other parameters than in their
            training, or a model that is not trained lacks some of its weights.
    """
    source, network = fine_tuning.starting_model.network, fine_tuning.network
    specs = {spec.name: spec for spec in network.spec.extracted_specs}
    for expected in source.spec.extracted_specs:
        actual = specs.get(expected.name, expected)
        if differences := [
            f"{key} {value}, not {getattr(actual, key)}"
            for key, value in vars(expected).items()
            if value != getattr(actual, key)
        ]:
            raise InputError(
                f"init_from: that model takes {expected.name} with {'; '.join(differences)}. "
                "Use the same features as in its training"
            )
    phrases = describe_transfer(source, network, fine_tuning.transfer)
    if fine_tuning.transfer.unused_weights and not config.training.epochs:
        raise InputError(
            f"a model that is not trained needs all of its weights ({'; '.join(phrases)}): "
            f"set features to {source.spec.name}, and remove the keys under `network`"
        )
    return phrases


def find_seen_keys(
    systems: Sequence[System], tracks: Sequence[Track], dataset: Dataset, score_on: str
) -> tuple[set[str], list[str]]:
    """Find those of `tracks` that a starting model of `systems` was trained on.

    Returns:
        Their keys, and the table's notes about them. `score_on` is the role of `tracks`.
    """
    seen_keys, notes = set(), []
    for model in dict.fromkeys(filter(None, (system.starting_model for system in systems))):
        keys = {track.key for track in find_seen_tracks(model.about, tracks, dataset)}
        seen_keys |= keys
        if keys:
            consequence = (
                "songs. No row is tested on them"
                if score_on == "test"
                else "validation songs. Its scores on them are too high"
            )
            notes.append(
                f"The starting model {model.name} was trained or validated on {len(keys)} of the "
                f"{len(tracks)} {consequence}."
            )
        if not are_songs_known(model.about):
            notes.append(
                f"The starting model {model.name} does not list all of its training songs, so "
                f"{score_on} songs may be among them."
            )
    return seen_keys, notes


def read_validation_change(run: Run) -> dict[str, Any]:
    """Return a finished run's mean validation scores before and after fine-tuning.

    The keys are `before` and `after`, each with the defined metrics by name, and `songs`,
    `selection_metrics` and `best_epoch`, which is 0 if the starting weights were kept.
    """
    training = run.training_file.read_json()
    means = {
        name: pd.DataFrame(training[key].values(), dtype=float).mean().dropna().to_dict()
        for name, key in (("before", "starting_validation"), ("after", "validation"))
    }
    details = {key: training[key] for key in ("selection_metrics", "best_epoch")}
    return {**means, "songs": len(run.validation), **details}


def format_validation_change(change: dict[str, Any]) -> str:
    """Format the result of `read_validation_change` as a table with a sentence below it."""
    rows = [{"validation": name, **change[name]} for name in ("before", "after")]
    outcome = (
        f"Epoch {change['best_epoch']} was best"
        if change["best_epoch"]
        else "The starting weights were kept, since no epoch was better"
    )
    return (
        f"{tabulate(rows, 'keys', floatfmt='.3f')}\n{outcome} in "
        f"{' + '.join(change['selection_metrics'])} on these {change['songs']} songs."
    )
