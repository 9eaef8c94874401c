"""Access to the MLflow store, and URLs of its UI pages."""

import json
import logging
import math
import os
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode, urlsplit

from data_adapters.errors import InputError
from orchestrator.common.privacy import disable_telemetry
from orchestrator.common.storage import Location
from orchestrator.common.version_tags import get_version_tags
from orchestrator.tracking.errors import (
    ErrorKind,
    classify_error,
    describe_failure,
    get_store_exceptions,
    skip_if_rejected,
)

if TYPE_CHECKING:
    from mlflow import MlflowClient
    from mlflow.entities import Metric, Param

DEFAULT_UI_URL = "http://127.0.0.1:5000"
VIEW_NAME = "grid"
VIEW_TAG = f"mlflow.sharedViewState.{VIEW_NAME}"
MAX_PARAM_CHARACTERS = 6000
MAX_RUN_NAME_CHARACTERS = 250  # the column's width, which PostgreSQL enforces and SQLite does not
FULL_NAME_TAG = "musfa.full_name"


def resolve_tracking_uri(out: Location) -> str:
    """Return `MLFLOW_TRACKING_URI`, or else the URI of the SQLite store in `out`.

    Raises:
        InputError: If `out` is on S3 and the variable is not set.
    """
    if uri := os.environ.get("MLFLOW_TRACKING_URI"):
        return uri
    if out.is_remote:
        raise InputError(
            f"MLflow's SQLite database cannot be on {out}: set MLFLOW_TRACKING_URI to a tracking "
            "server, or to sqlite:////ABSOLUTE/PATH/mlflow.db"
        )
    return f"sqlite:///{out}/mlflow.db"


def open_experiment(out: Location, name: str) -> tuple[MlflowClient, str]:
    """Return a client and the id of the experiment `name`, after creating or restoring it."""
    disable_telemetry()
    # The client's default retries block for minutes, and `MlflowSync` has its own.
    os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "1")
    os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
    from mlflow import MlflowClient

    logging.getLogger("mlflow").setLevel(logging.ERROR)
    logging.getLogger("alembic").setLevel(logging.ERROR)
    # After Ctrl-C during a query, it would log a traceback about closing the cursor.
    logging.getLogger("sqlalchemy.pool").setLevel(logging.CRITICAL)
    uri = resolve_tracking_uri(out)
    with (out / "mlflow").create_lock():  # two commands must not both create the tables
        client = MlflowClient(uri)
        experiment = client.get_experiment_by_name(name)
        if experiment is None:
            artifact_uri = None if is_server_uri(uri) else str(out / "artifacts")
            return client, client.create_experiment(name, artifact_uri)
        if experiment.lifecycle_stage == "deleted":
            client.restore_experiment(experiment.experiment_id)
        return client, experiment.experiment_id


def is_server_uri(uri: str) -> bool:
    """Return whether `uri` names a tracking server, and not a database or a directory."""
    return uri.startswith(("http://", "https://"))


def get_ui_url(out: Location) -> str:
    """Return the base URL of the MLflow UI, without the tracking URI's credentials."""
    parts = urlsplit(uri := resolve_tracking_uri(out))
    public_parts = parts._replace(netloc=parts.netloc.rpartition("@")[2])
    return public_parts.geturl().rstrip("/") if is_server_uri(uri) else DEFAULT_UI_URL


def describe_store(out: Location) -> str:
    """Return the tracking URI without its credentials, for messages."""
    return re.sub(r"(?<=://)[^/]*@", "", resolve_tracking_uri(out)).partition("?")[0]


def build_runs_path(experiment_id: str, with_columns: bool = True) -> str:
    """Return the UI path of an experiment's runs table.

    With `with_columns`, the page shows the columns that `set_visible_columns` stored.
    """
    view_query = f"&viewStateShareKey={VIEW_NAME}" if with_columns else ""
    return f"/#/experiments/{experiment_id}/runs?workflowType=machine_learning{view_query}"


def build_comparison_path(experiment_id: str, run_ids: Sequence[str]) -> str:
    """Return the UI path of the page that compares `run_ids`."""
    id_lists = {"runs": list(run_ids), "experiments": [experiment_id]}
    query = {key: json.dumps(value, separators=(",", ":")) for key, value in id_lists.items()}
    return f"/#/compare-runs?{urlencode(query)}"


def set_visible_columns(
    client: MlflowClient, experiment_id: str, metric_names: Sequence[str]
) -> None:
    """Store a view of the experiment's runs table that shows `metric_names` as columns."""
    view = {"selectedColumns": [f"metrics.`{name}`" for name in metric_names]}
    client.set_experiment_tag(experiment_id, VIEW_TAG, json.dumps(view))


def build_metrics(values: Mapping[str, float], step: int = 0, time_s: float = 0) -> list[Metric]:
    """Return MLflow metrics for the `values` that are not NaN.

    Args:
        values: The metric values, by name.
        step: The training step.
        time_s: The Unix time of the values; 0 for the current time.
    """
    from mlflow.entities import Metric

    time_ms = round(1000 * (time_s or time.time()))
    return [
        Metric(name, float(value), time_ms, step)
        for name, value in values.items()
        if not math.isnan(value)
    ]


def sanitize_text(value: object) -> str:
    """Return `value` as text that every store accepts as a parameter or tag value."""
    return str(value).replace("\0", "")[:MAX_PARAM_CHARACTERS]


def create_run(client: MlflowClient, experiment_id: str, name: str, tags: Mapping[str, str]) -> str:
    """Create a run and return its id. A long `name` is shortened, and kept in `FULL_NAME_TAG`."""
    if len(name) > MAX_RUN_NAME_CHARACTERS:
        tags = {**tags, FULL_NAME_TAG: sanitize_text(name)}
        kept_count = (MAX_RUN_NAME_CHARACTERS - len(" ... ")) // 2
        name = f"{name[:kept_count]} ... {name[-kept_count:]}"
    return client.create_run(experiment_id, tags=dict(tags), run_name=name).info.run_id


def log_batch(
    client: MlflowClient, run_id: str, metrics: Sequence[Metric], params: Sequence[Param] = ()
) -> None:
    """Log all values that the store accepts, and report the keys that it rejects."""
    from mlflow.exceptions import MlflowException

    try:
        client.log_batch(run_id, metrics, params)
    except MlflowException as error:
        if classify_error(error) is not ErrorKind.REJECTED:
            raise
        # One rejected value fails its whole batch. The store ignores a repeated value.
        for key in dict.fromkeys(metric.key for metric in metrics):
            with skip_if_rejected(f"the metric {key!r}"):
                client.log_batch(run_id, metrics=[m for m in metrics if m.key == key])
        for param in params:
            with skip_if_rejected(f"the parameter {param.key!r}"):
                client.log_batch(run_id, params=[param])


def log_values(
    client: MlflowClient, run_id: str, params: Mapping[str, Any], metrics: Mapping[str, float]
) -> None:
    """Log `params`, and `metrics` at step 0."""
    from mlflow.entities import Param

    mlflow_params = [Param(key, sanitize_text(value)) for key, value in params.items()]
    log_batch(client, run_id, build_metrics(metrics), mlflow_params)


def log_files(client: MlflowClient, run_id: str, files: Iterable[Path]) -> None:
    """Upload all `files` that the store accepts, and report the others."""
    for file in files:
        with skip_if_rejected(f"the file {file.name}"):
            client.log_artifact(run_id, str(file))


def log_report(
    out: Path | str,
    experiment_name: str,
    run_name: str,
    params: dict,
    metrics: dict[str, float],
    files: list[Path],
) -> None:
    """Log one finished run, for a command that trains nothing.

    Args:
        out: The directory of the store, unless `MLFLOW_TRACKING_URI` is set.
        experiment_name: The experiment, which is created if it does not exist.
        run_name: The name of the new run.
        params: The run's parameters.
        metrics: The run's metrics.
        files: The files to upload.

    Raises:
        InputError: If the store is unavailable or denies access.
    """
    location = Location.parse(out)
    try:
        client, experiment_id = open_experiment(location, experiment_name)
        run_id = create_run(client, experiment_id, run_name, get_version_tags())
        status = "FAILED"
        try:
            log_values(client, run_id, params, metrics)
            log_files(client, run_id, files)
            status = "FINISHED"
        finally:
            client.set_terminated(run_id, status)
    except get_store_exceptions() as error:
        raise InputError(describe_failure(error, describe_store(location))) from None
