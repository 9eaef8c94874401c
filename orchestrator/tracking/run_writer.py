"""Idempotent writes of training runs, table rows and sweep trials to an MLflow experiment."""

import json
import tempfile
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import batched
from pathlib import Path
from typing import Any, Literal

from data_adapters.files.csv_output import encode_for_spreadsheet, format_dataframe_csv
from models.versions import get_metric_versions
from orchestrator.common.storage import Location
from orchestrator.common.version_tags import get_version_tags
from orchestrator.config.merging import flatten_config
from orchestrator.reporting.prediction_plot import draw_predictions
from orchestrator.runs.results import get_metric_names, load_result
from orchestrator.runs.run import Run
from orchestrator.tracking import mlflow_store
from orchestrator.tracking.errors import skip_if_rejected

KEY_TAG = "musfa.key"
METRIC_VERSIONS_TAG = "musfa.metric_versions"
PARENT_TAG = "mlflow.parentRunId"
LOG_ROWS_PER_REQUEST = 50  # a request takes 1,000 values, and stores all or none of them


@dataclass(frozen=True)
class Summary:
    """An MLflow run that aggregates training runs: a table row or a sweep trial.

    Attributes:
        name: The MLflow run's name.
        kind: The value of its `kind` tag.
        params: Its parameters.
        metrics: Its metrics, which are logged once `has_ended` is true.
        failure: The failure message, or None.
        training_run_ids: The `Run.id` of each run that is nested under a trial.
        has_ended: Whether `metrics` and `failure` are final.
    """

    name: str
    kind: Literal["row", "trial"]
    params: Mapping[str, Any]
    metrics: Mapping[str, float]
    failure: str | None = None
    training_run_ids: tuple[str, ...] = ()
    has_ended: bool = True


@dataclass
class _RunState:
    """The cached state of an MLflow run."""

    id: str
    status: str
    parent_id: str | None
    last_step: int | None = None  # last logged step; -1 in a new run, and None until it is read
    metric_versions: str | None = None  # the `METRIC_VERSIONS_TAG`, once the result is logged


class RunWriter:
    """Writes one command's MLflow runs. Every method can be repeated after an error.

    A run is identified by a key in its `KEY_TAG`, so a repeated command updates the same runs.

    Args:
        out: The output directory.
        experiment_name: The name of the MLflow experiment and of the parent run.
        parent_key: The key of the command's parent run.
        parent_params: The parameters of the parent run.
        is_synthetic: Whether the songs are synthetic.

    Attributes:
        client: The `MlflowClient`, after `load_experiment`.
        experiment_id: The id of the experiment, after `load_experiment`.
        is_loaded: Whether `load_experiment` has read the experiment's runs.
        summary_ids: The MLflow run id of each written summary, by its name.
    """

    def __init__(
        self,
        out: Location,
        experiment_name: str,
        parent_key: str,
        parent_params: Mapping[str, Any],
        is_synthetic: bool,
    ) -> None:
        self.out, self.experiment_name, self.parent_key = out, experiment_name, parent_key
        self.is_loaded = False
        self.summary_ids: dict[str, str] = {}
        self._parent_params = parent_params
        self._name_suffix = " (synthetic)" if is_synthetic else ""
        self._tags = {**get_version_tags(), "data": "synthetic" if is_synthetic else "user's"}
        self._states: dict[str, _RunState] = {}  # of all runs in the experiment, by key
        self._written_keys: set[str] = set()

    def load_experiment(self) -> None:
        """Read the state of the experiment's runs, and create or resume the parent run."""
        self.client, self.experiment_id = mlflow_store.open_experiment(
            self.out, self.experiment_name
        )
        states, page_token = {}, None
        while True:
            page = self.client.search_runs([self.experiment_id], page_token=page_token)
            for run in page:
                tags = run.data.tags
                states[tags.get(KEY_TAG, "")] = _RunState(
                    run.info.run_id,
                    run.info.status,
                    parent_id=tags.get(PARENT_TAG),
                    metric_versions=tags.get(METRIC_VERSIONS_TAG),
                )
            if not (page_token := page.token):
                break
        self._states, self.is_loaded = states, True
        parent = self._get_or_create_run(self.parent_key, self.experiment_name, "parent", None)
        self._resume_run(parent, self._parent_params)

    def write_training_run(
        self, run: Run, parent_key: str, has_ended: bool, failure: str | None
    ) -> None:
        """Log the new steps of `run` under `parent_key`, and its outcome if it has ended."""
        state = self._get_or_create_run(run.id, run.name, "training", parent_key)
        if state.status == "FINISHED":
            self._log_result(state, run)
            return
        self._resume_run(state, build_run_params(run))
        new_rows = [row for row in run.log_file.read_json([]) if row["step"] > state.last_step]
        for rows in batched(new_rows, LOG_ROWS_PER_REQUEST, strict=False):
            metrics = [
                metric
                for row in rows
                for metric in mlflow_store.build_metrics(
                    {name: value for name, value in row.items() if name not in ("step", "time_s")},
                    row["step"],
                    row["time_s"],
                )
            ]
            mlflow_store.log_batch(self.client, state.id, metrics)
            state.last_step = metrics[-1].step
        if failure:
            self._end_run(state, "FAILED", failure)
        elif has_ended and run.result_file.exists():
            self._log_result(state, run)
            self._end_run(state, "FINISHED")

    def write_summary(self, key: str, summary: Summary) -> None:
        """Create or update the MLflow run `key` from `summary`."""
        # Rows have no parent, since the UI hides nested runs until they are expanded.
        parent_key = None if summary.kind == "row" else self.parent_key
        state = self._get_or_create_run(key, summary.name, summary.kind, parent_key)
        self.summary_ids[summary.name] = state.id
        if state.status == "FINISHED" and not summary.training_run_ids:
            return
        self._resume_run(state, summary.params)
        if summary.has_ended:
            mlflow_store.log_values(self.client, state.id, {}, summary.metrics)
            self._end_run(state, "FAILED" if summary.failure else "FINISHED", summary.failure)

    def write_parent_files(self, files: Mapping[str, bytes]) -> None:
        """Upload `files`, a mapping from name to content, to the parent run."""
        self._upload_files(self._states[self.parent_key], files)

    def end_parent_run(self, has_failed: bool, metric_columns: Iterable[str]) -> None:
        """End the parent run, and select the `metric_columns` of the experiment's runs table."""
        with skip_if_rejected("the runs table's columns"):
            mlflow_store.set_visible_columns(self.client, self.experiment_id, list(metric_columns))
        self._end_run(self._states[self.parent_key], "FAILED" if has_failed else "FINISHED")
        self.end_unfinished_runs("KILLED")  # those of trials that exceeded the time budget

    def end_unfinished_runs(self, status: str) -> None:
        """Set `status` on each run that this writer has written and that is still running."""
        for key, state in self._states.items():
            if key in self._written_keys and state.status == "RUNNING":
                self._end_run(state, status)

    def _get_or_create_run(
        self, key: str, name: str, kind: str, parent_key: str | None
    ) -> _RunState:
        self._written_keys.add(key)
        parent_id = None
        if parent_key:
            # The command's parent run replaces a trial that could not be created.
            parent_id = self._states.get(parent_key, self._states[self.parent_key]).id
        if key not in self._states:
            tags = {**self._tags, KEY_TAG: key, "kind": kind}
            tags |= {PARENT_TAG: parent_id} if parent_id else {}
            name += self._name_suffix
            run_id = mlflow_store.create_run(self.client, self.experiment_id, name, tags)
            self._states[key] = _RunState(run_id, "RUNNING", parent_id, last_step=-1)
        state = self._states[key]
        if parent_id and state.parent_id != parent_id:  # a run that an earlier grid shares
            self.client.set_tag(state.id, PARENT_TAG, parent_id)
            state.parent_id = parent_id
        return state

    def _resume_run(self, state: _RunState, params: Mapping[str, Any]) -> None:
        """Set the status to RUNNING, log the missing `params`, and read the last logged step."""
        if state.status == "FAILED":
            self.client.set_tag(state.id, "failure", "")
        if state.status != "RUNNING":
            self.client.update_run(state.id, status="RUNNING")
            state.status = "RUNNING"
        if state.last_step is None or state.last_step < 0:
            # MLflow rejects a changed parameter, and one that is not part of the key may differ.
            is_new = state.last_step is not None
            logged_params = {} if is_new else self.client.get_run(state.id).data.params
            new_params = {key: value for key, value in params.items() if key not in logged_params}
            mlflow_store.log_values(self.client, state.id, new_params, {})
            losses = self.client.get_metric_history(state.id, "loss") if logged_params else []
            state.last_step = max((loss.step for loss in losses), default=0)

    def _end_run(self, state: _RunState, status: str, failure: str | None = None) -> None:
        if failure:
            self.client.set_tag(state.id, "failure", mlflow_store.sanitize_text(failure))
        self.client.set_terminated(state.id, status)
        state.status = status

    def _log_result(self, state: _RunState, run: Run) -> None:
        """Log the result, unless MLflow has it from the current version of every metric."""
        metric_versions = json.dumps(get_metric_versions(get_metric_names(run)), sort_keys=True)
        if state.metric_versions == metric_versions or not run.result_file.exists():
            return
        result = load_result(run)
        metrics = {"best_epoch": result.best_epoch, "seconds": result.seconds}
        metrics |= {f"chosen/{name}": value for name, value in result.setting.items()}
        files = {
            "model.safetensors": run.model_file.read(),
            "predictions.png": draw_predictions(run, result),
            "config.json": json.dumps(run.config.model_dump(mode="json"), indent=1).encode(),
        }
        for subset, prefix in (("test", ""), ("validation", "validation/")):
            scores = getattr(result, subset).scores.rename_axis("song")
            if not scores.empty:
                metrics |= scores.mean().add_prefix(prefix).to_dict()
                text = format_dataframe_csv(scores.reset_index())
                files[f"{subset}_scores.csv"] = encode_for_spreadsheet(text)
        mlflow_store.log_values(self.client, state.id, {}, metrics)
        self._upload_files(state, files)
        self.client.set_tag(state.id, METRIC_VERSIONS_TAG, metric_versions)
        state.metric_versions = metric_versions

    def _upload_files(self, state: _RunState, files: Mapping[str, bytes]) -> None:
        with tempfile.TemporaryDirectory() as directory:
            for name, content in files.items():
                Path(directory, name).write_bytes(content)
            mlflow_store.log_files(self.client, state.id, (Path(directory, name) for name in files))


def build_run_params(run: Run) -> dict[str, Any]:
    """Return the MLflow parameters of a training run, with dotted keys."""
    song_counts = {subset: len(getattr(run, subset)) for subset in ("train", "validation", "test")}
    details = {"features": run.spec.to_dict(), "songs": song_counts, "folder": run.directory.uri}
    tree = run.config.model_dump(mode="json") | details
    return {**dict(flatten_config(tree)), "data_fingerprint": run.data_fingerprint}
