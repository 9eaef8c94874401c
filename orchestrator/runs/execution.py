"""Execution of one run, from its last checkpoint to its result file."""

import io
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch

from models import metrics
from models.decoding import Estimate
from models.inference.model import Model, build_network
from models.networks.base import Network
from models.training import distributed
from models.training.sampler import Sampler, Song
from models.training.selection import fit_calibration, select_setting
from models.training.trainer import State, Trainer
from models.versions import get_metric_versions
from orchestrator.data.training_songs import SONGS_KEY, inherit_training_songs
from orchestrator.runs.fine_tuning import is_trained, start_fine_tuning
from orchestrator.runs.provenance import write_run_record
from orchestrator.runs.results import get_metric_names
from orchestrator.runs.run import FORMAT_VERSION, Run

MIN_CALIBRATION_SONGS = 10  # with fewer, a fine-tuned model keeps its starting calibration

ProgressCallback = Callable[[int], None]
Scores = dict[str, dict[str, float]]


def execute_run(
    run: Run,
    device: torch.device,
    on_progress: ProgressCallback = lambda step: None,
    gpu_fraction: float = 1.0,
) -> None:
    """Train `run` from its last checkpoint unless it has a model, then write its result.

    Args:
        run: The run. Every worker of its process group passes the same one.
        device: This worker's device.
        on_progress: Called with the number of finished steps, after each step.
        gpu_fraction: The fraction of the GPU that this run may use.
    """
    start_s = time.perf_counter()
    worker_count = distributed.get_world_size()
    distributed.run_on_rank_zero(lambda: write_run_record(run, device.type, worker_count))
    training = distributed.run_on_rank_zero(run.training_file.read_json)
    if training is None or not distributed.run_on_rank_zero(run.model_file.exists):
        model, training = _train_model(run, device, on_progress, gpu_fraction)
        distributed.run_on_rank_zero(lambda: run.model_file.write(model.to_bytes()))
        distributed.run_on_rank_zero(lambda: run.training_file.write_json(training))
        distributed.run_on_rank_zero(run.checkpoint_file.delete)
    else:
        model = Model.load(run.model_file.fetch_local_path())
        model.network.to(device)

    def predict_shard(songs: Sequence[Song]) -> list[tuple[Estimate, float]]:
        start_s = time.perf_counter()
        estimates = [
            estimate for _, estimate in model.predict_batched(song.features() for song in songs)
        ]
        elapsed_s = time.perf_counter() - start_s
        return [(estimate, elapsed_s / len(songs)) for estimate in estimates]

    predictions = distributed.map_shards(predict_shard, run.test)
    estimates = [estimate for estimate, _ in predictions]
    result = {
        **training,
        "format_version": FORMAT_VERSION,
        "test": _score_estimates(run, run.test, estimates),
        "test_metric_versions": get_metric_versions(get_metric_names(run)),
        "sections": {
            song.key: estimate.sections for song, estimate in zip(run.test, estimates, strict=True)
        },
        "seconds_per_song": metrics.compute_nan_mean(seconds for _, seconds in predictions),
        "seconds": time.perf_counter() - start_s,
    }
    distributed.run_on_rank_zero(lambda: run.result_file.write_json(result))


def build_initial_network(run: Run) -> Network:
    """Seed torch's global generator from `run`, and return its untrained network on the CPU."""
    torch.manual_seed(run.config.seed)
    config = run.config
    return build_network(config.network_name, run.spec, config.network_options, config.classes)


def _train_model(
    run: Run, device: torch.device, on_progress: ProgressCallback, gpu_fraction: float
) -> tuple[Model, dict[str, Any]]:
    """Train or resume `run`, and return its model and the content of its training.json."""
    config, network = run.config, build_initial_network(run).to(device)
    best_epoch, selections_by_epoch = 0, {}
    select = partial(select_setting, songs=run.validation, chunk_s=config.chunk_s)
    starting_scores: dict[str, Any] = {}
    if fine_tuning := start_fine_tuning(network, config, run.starting_model):
        rules = fine_tuning.choose_selection_rules(run.validation)
        select = partial(select, settings=rules.settings, metric_names=rules.metric_names)
        selections_by_epoch[0] = start = select(network.eval(), settings=rules.starting_settings)
        starting_scores = {
            "starting_validation": _score_estimates(run, run.validation, start.estimates),
            "starting_sections": {
                song.key: estimate.sections
                for song, estimate in zip(run.validation, start.estimates, strict=True)
            },
            "selection_metrics": rules.metric_names,
        }
    if is_trained(network, config):
        songs = fine_tuning.prepare_songs(run.train) if fine_tuning else run.train
        sampler = Sampler(songs, network, config.chunk_s, config.excerpts, config.seed)
        trainer = Trainer(network, sampler, config.training, gpu_fraction, fine_tuning)
        if fine_tuning and config.fine_tuning.start_is_candidate:
            trainer.add_candidate(fine_tuning.teacher, selections_by_epoch[0].score)
        if distributed.run_on_rank_zero(run.checkpoint_file.exists):
            stored = io.BytesIO(run.checkpoint_file.read())
            trainer.load_state_dict(torch.load(stored, map_location="cpu", weights_only=True))
            distributed.run_on_rank_zero(lambda: run.log_file.write_json(trainer.log))

        def save_checkpoint(state: State) -> None:
            torch.save(state, buffer := io.BytesIO())
            run.checkpoint_file.write(buffer.getvalue())
            # Written after the checkpoint, so that a resumed run logs no step twice.
            run.log_file.write_json(state["log"])

        def compute_validation_score(candidate: Network) -> float:
            selection = select(candidate)
            if selection.score > trainer.best["score"]:
                selections_by_epoch[trainer.step // config.training.steps_per_epoch] = selection
            return selection.score

        trainer.fit(
            compute_validation_score,
            lambda state: distributed.run_on_rank_zero(lambda: save_checkpoint(state)),
            on_progress,
        )
        best_epoch = trainer.best["epoch"]

    # A resumed run has no selection for a best epoch that an earlier process trained.
    selection = selections_by_epoch.get(best_epoch) or select(network.eval())
    setting, _, estimates = selection
    metadata = {"config": config.model_dump(mode="json"), "synthetic_data": run.synthetic}
    metadata[SONGS_KEY] = run.training_songs
    if starting_model := run.starting_model:
        own_songs = run.training_songs
        if not is_trained(network, config):
            own_songs = own_songs | {"train": [], "validation": []}
        metadata[SONGS_KEY] = inherit_training_songs(own_songs, starting_model.about)
        metadata["starting_model_sha256"] = starting_model.digest
    if fine_tuning and (not best_epoch or len(run.validation) < MIN_CALIBRATION_SONGS):
        calibration = fine_tuning.starting_model.calibration
    else:
        calibration = fit_calibration(run.validation, estimates)
    return Model(config.network_name, network, config.chunk_s, setting, calibration, metadata), {
        **starting_scores,
        "best_epoch": best_epoch,
        "setting": setting,
        "validation": _score_estimates(run, run.validation, estimates),
        "validation_metric_versions": get_metric_versions(get_metric_names(run)),
        "validation_sections": {
            song.key: estimate.sections
            for song, estimate in zip(run.validation, estimates, strict=True)
        },
    }


def _score_estimates(run: Run, songs: Sequence[Song], estimates: Sequence[Estimate]) -> Scores:
    def score_song(index: int) -> dict[str, float]:
        return metrics.score_estimate(
            songs[index].annotations, estimates[index].annotation, get_metric_names(run)
        )

    scores = distributed.map_shards(lambda shard: map(score_song, shard), range(len(songs)))
    return {song.key: values for song, values in zip(songs, scores, strict=True)}
