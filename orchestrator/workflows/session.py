"""The state that all experiment commands share: directories, dataset, Ray, workers and MLflow."""

import json
import os
import signal
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from filelock import Timeout

from data_adapters.common.progress import show_progress
from data_adapters.errors import InputError
from models.inference.model import build_network
from models.networks.base import Network
from models.networks.chunks import count_chunk_frames
from models.training.resources import count_runs_per_gpu
from orchestrator.cluster import connection
from orchestrator.common import privacy
from orchestrator.common.hashing import compute_digest
from orchestrator.common.object_cache import get_cache_limit_bytes
from orchestrator.common.retries import FIRST_ACCESS_TIMEOUT_S
from orchestrator.common.storage import Location
from orchestrator.common.terminal import print_message
from orchestrator.config.loading import Experiment
from orchestrator.config.merging import flatten_config
from orchestrator.config.schema import ALL_CORPORA, RunConfig, System
from orchestrator.data.corpus_discovery import discover_corpora
from orchestrator.data.data_root import ensure_synthetic_root, open_data_root
from orchestrator.data.dataset import Dataset, DatasetBuilder
from orchestrator.runs.fine_tuning import check_fine_tuning, is_trained, start_fine_tuning
from orchestrator.runs.launches import LaunchRecorder
from orchestrator.runs.publishing import CONFIG_FILE, Publisher
from orchestrator.runs.run import Run
from orchestrator.tracking import mlflow_store
from orchestrator.tracking.run_writer import RunWriter
from orchestrator.tracking.sync import MlflowSync

if TYPE_CHECKING:
    from orchestrator.cluster.provisioner import Provisioner
    from orchestrator.scheduling.pool import WorkerGroupPool

POLL_INTERVAL_S = 0.2
SYNC_INTERVAL_S = 5  # between MLflow updates of the runs that are training


class LaunchOptions(NamedTuple):
    """The command-line options that are not part of the config.

    Attributes:
        data: The data root, as a path or an s3:// URI; None for a synthetic config's own songs.
        out: The output directory, as a path or an s3:// URI.
        address: The address of a Ray cluster to join; None for the default.
    """

    data: str | None
    out: str
    address: str | None = None


class Session:
    """One experiment command's resources. Create it with `open_session`.

    Ray is started only when there are features to extract or runs to train.

    Attributes:
        out: The output directory.
        experiment_directory: `out`/<config name>, which receives the tables.
        dataset_builder: Reads the corpora, and extracts their features.
        launch_recorder: Records the runs and feature caches that the command uses.
        outcomes: By run id, the failure message of each ended run, or None if it succeeded.
        mlflow_sync: The queue of MLflow updates, set by `track_experiment`.
    """

    mlflow_sync: MlflowSync
    _provisioner: Provisioner

    def __init__(
        self,
        experiment: Experiment,
        systems: Sequence[System],
        options: LaunchOptions,
        exit_stack: ExitStack,
    ) -> None:
        self.experiment, self.config = experiment, experiment.config
        self.out = Location.parse(options.out)
        _require_persistent_output(self.out)
        self.experiment_directory = self.out / self.config.name
        self._publisher = Publisher(self.experiment_directory)
        self.launch_recorder = LaunchRecorder(self.out, self.config.name, experiment.raw_config)
        if not (self.out.is_remote or "://" in f"{options.data}{os.getenv('MLFLOW_TRACKING_URI')}"):
            privacy.disable_instance_credentials()
        # These calls raise on an invalid setting, before any work is done.
        mlflow_store.resolve_tracking_uri(self.out)
        get_cache_limit_bytes()
        self.out.exists(FIRST_ACCESS_TIMEOUT_S)  # a wrong URI must not be retried as an outage
        data_location = self._resolve_data_location(options.data)
        if self.config.corpora == ALL_CORPORA:
            data_location, names = discover_corpora(data_location, self.out)
            self.config = self.config.model_copy(update={"corpora": tuple(names)})
        data_root = exit_stack.enter_context(open_data_root(data_location, self.config.corpora))
        feature_kinds = [system.run.features for system in systems]
        self.dataset_builder = DatasetBuilder(self.config, feature_kinds, data_root, self.out)
        self.outcomes: dict[str, str | None] = {}
        self._exit_stack, self._ray_address = exit_stack, options.address
        self._pool: WorkerGroupPool | None = None
        self._is_connected = False
        self._last_sync_s = 0.0

    def _resolve_data_location(self, data_uri: str | None) -> Location:
        if data_uri:
            return Location.parse(data_uri)
        if self.config.synthetic:
            return ensure_synthetic_root(self.config.synthetic, self.out)
        if self.config.corpora == ALL_CORPORA:
            raise InputError(
                f"{self.experiment.source} needs labelled songs: give their directory as --data"
            )
        raise InputError(
            f"{self.experiment.source} needs the corpora {', '.join(self.config.corpora)}: give "
            "their directory as --data or MUSFA_DATA. `musfa data fetch NAME` helps to get them."
        )

    def _connect_to_cluster(self) -> None:
        """Start or join Ray on the first call, and wait until the cluster can hold one run."""
        from orchestrator.cluster.provisioner import Provisioner

        if self._is_connected:
            return
        self._is_connected = True
        # A unique name, since another node may have a directory of its own at the same path.
        (probe_file := self.out / f".ray-{os.urandom(8).hex()}").write(b"")
        self._exit_stack.callback(_delete_probe_file, probe_file)
        self._exit_stack.enter_context(connection.connect_to_ray(self._ray_address))
        recording_file = next(iter(self.dataset_builder.signals.values())).file
        locations = [("--out", probe_file), ("--data", recording_file)]
        self._provisioner = Provisioner(self.config.resources, locations)
        self._provisioner.wait_for_first_group()

    def _connect_for_extraction(self) -> bool:
        """Connect to Ray, and return whether extraction may use GPUs."""
        self._connect_to_cluster()
        has_gpus = any(node.gpus for node in self._provisioner.nodes)
        return has_gpus and self.config.resources.gpus != 0

    @cached_property
    def dataset(self) -> Dataset:
        """The checked dataset. The first access extracts the features that are not cached."""
        return self.dataset_builder.build_dataset(self._connect_for_extraction)

    def start_pool(self, configs: Iterable[RunConfig], run_count: int) -> WorkerGroupPool:
        """Create the pool, with resources for `run_count` concurrent runs of `configs`."""
        from orchestrator.scheduling.pool import WorkerGroupPool

        state_directory = self._exit_stack.enter_context(
            tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        )
        self._connect_to_cluster()
        worker_resources = self._provisioner.choose_worker_resources(
            run_count, lambda: self._count_runs_per_gpu(configs)
        )
        self._pool = WorkerGroupPool(self._provisioner, worker_resources, state_directory)
        self._exit_stack.callback(self._pool.stop_groups)
        return self._pool

    def _count_runs_per_gpu(self, configs: Iterable[RunConfig]) -> int:
        distinct_configs = {
            compute_digest(config.features, config.network, config.training, config.chunk_s): config
            for config in configs
        }
        try:
            return min(
                count_runs_per_gpu(self._build_network(config), config.training, config.chunk_s)
                for config in distinct_configs.values()
            )
        except Exception:  # a faulty network fails its own runs in the workers, and no others
            return 1

    def _build_network(self, config: RunConfig) -> Network:
        spec = self.dataset_builder.caches[config.features].spec
        return build_network(config.network_name, spec, config.network_options, config.classes)

    def validate_system(self, system: System) -> None:
        """Reject a system that would fail in a worker, and report starting weights that it lacks.

        Raises:
            InputError: If `chunk_s` exceeds the network's limit, the batch size is less than
                the number of workers, or the starting model or `freeze` does not apply.
        """
        config, worker_count = system.run, self.config.resources.workers
        spec = self.dataset_builder.caches[config.features].spec
        network = self._build_network(config)
        if network.max_frames and count_chunk_frames(network, config.chunk_s) > network.max_frames:
            max_chunk_s = network.max_frames * network.stride * spec.hop_s
            raise InputError(f"{system.name}: chunk_s can be {int(max_chunk_s)} at most")
        try:
            if fine_tuning := start_fine_tuning(network, config, system.starting_model):
                for phrase in check_fine_tuning(fine_tuning, config):
                    print_message(f"{system.name}, from {config.init_from}: {phrase}")
        except InputError as error:
            raise InputError(f"{system.name}: {error}") from None
        if worker_count > config.training.batch and is_trained(network, config):
            raise InputError(
                f"{system.name}: training.batch={config.training.batch} must be at least "
                f"resources.workers={worker_count}"
            )

    @contextmanager
    def track_experiment(self, parent_key: str) -> Iterator[None]:
        """Start the MLflow parent run with `parent_key`, and publish the data check.

        If the body raises, this command's unfinished MLflow runs end as FAILED or KILLED.
        """
        excluded_keys = {"systems", "mappings", "outputs", "notes"}
        params = self.config.model_dump(mode="json", exclude=excluded_keys)
        params |= {name: json.dumps(params[name]) for name in ("tests", "axes", "sweep")}
        params = dict(flatten_config(params))
        self.mlflow_sync = MlflowSync(
            RunWriter(self.out, self.config.name, parent_key, params, self.dataset.synthetic)
        )
        self._publish_data_check()
        try:
            self.mlflow_sync.start_parent_run()
            yield
        except BaseException as error:
            self.mlflow_sync.abort_runs("FAILED" if isinstance(error, Exception) else "KILLED")
            raise

    def _publish_data_check(self) -> None:
        is_synthetic, reports = self.dataset.synthetic, self.dataset.reports
        noun = "synthetic songs" if is_synthetic else "songs"
        for report in reports.values():
            excluded = f", {len(report['left_out'])} left out" if report["left_out"] else ""
            print_message(f"{report['title']}: {report['usable']} {noun}{excluded}")
        data_check = {"synthetic": is_synthetic, "datasets": reports}
        self.publish_files({"data_check.json": json.dumps(data_check, indent=1).encode()})

    def publish_files(self, files: Mapping[str, bytes]) -> None:
        """Add `files`, by relative path, to the result in `experiment_directory`.

        They replace an earlier result only in `finish_experiment`. Files outside subdirectories
        are also queued for upload to MLflow.
        """
        self._publisher.add_files(files)
        self.mlflow_sync.enqueue_files({name: files[name] for name in files if "/" not in name})

    def submit_runs(self, runs: Sequence[Run]) -> None:
        """Queue the runs that have no result, and add the others to `outcomes`."""
        self.launch_recorder.add_runs((run.training_id, run.name) for run in runs)
        unfinished_runs = []
        for run in runs:
            if run.id in self.outcomes:
                continue
            if run.result_file.exists():
                self.outcomes[run.id] = None
                self.mlflow_sync.enqueue_run(run, has_ended=True)
            else:
                unfinished_runs.append(run)
        if unfinished_runs:
            configs = (run.config for run in unfinished_runs)
            pool = self._pool or self.start_pool(configs, len(unfinished_runs))
            pool.submit_runs(unfinished_runs)

    def poll_runs(self) -> None:
        """Poll the pool, add the runs that ended to `outcomes`, and update MLflow."""
        if pool := self._pool:
            pool.poll_groups()
            for run_id, failure in pool.outcomes.items():
                if run_id not in self.outcomes:
                    self.outcomes[run_id] = failure
                    self.mlflow_sync.enqueue_run(pool.runs[run_id], has_ended=True, failure=failure)
                    if failure:
                        print_message(f"{pool.runs[run_id].name} failed: {failure}")
            if time.monotonic() - self._last_sync_s > SYNC_INTERVAL_S:
                self._last_sync_s = time.monotonic()
                for run_id in pool.active_steps:
                    self.mlflow_sync.enqueue_run(pool.runs[run_id], has_ended=False)
        self.mlflow_sync.flush()

    def train_runs(self, runs: Sequence[Run]) -> None:
        """Submit the command's last `runs`, and block until each is in `outcomes`."""
        self.submit_runs(runs)
        step_counts = {
            run.id: run.config.training.steps for run in runs if run.id not in self.outcomes
        }
        print_message(f"{len({run.id for run in runs})} runs, {len(step_counts)} left to do")
        if not step_counts:
            return
        assert self._pool
        self._pool.close()
        with show_progress("Training", sum(step_counts.values())) as progress_bar:
            while step_counts.keys() - self.outcomes.keys():
                time.sleep(POLL_INTERVAL_S)
                self.poll_runs()
                ended_ids = step_counts.keys() & self.outcomes.keys()
                completed_steps = sum(step_counts[run_id] for run_id in ended_ids)
                completed_steps += sum(self._pool.active_steps.values())
                status = f"{len(ended_ids)} of {len(step_counts)} runs"
                progress_bar.update(completed_steps, status if completed_steps else "starting")

    def finish_experiment(self, has_failed: bool, metric_columns: Sequence[str]) -> None:
        """Commit the published files, send all MLflow updates, and end the parent run.

        Args:
            has_failed: Whether any run failed.
            metric_columns: The metrics that MLflow's runs table shows.

        Raises:
            InputError: If MLflow did not receive every update.
        """
        self.publish_files({CONFIG_FILE: json.dumps(self.experiment.raw_config, indent=1).encode()})
        with self.launch_recorder.prune_lock:
            replaced_names = self._publisher.commit_files(self.launch_recorder.serialize_result())
        for name in replaced_names:
            print_message(f"The earlier result differs, and is kept as {name} in {self.out}")
        if self._publisher.has_result:
            self.launch_recorder.delete_pending_records()
        if not self.mlflow_sync.finish_parent_run(has_failed, metric_columns):
            raise InputError(
                f"MLflow could not be written. {self.mlflow_sync.describe_error()}. The results "
                f"are in {self.experiment_directory}; the same command logs them later without "
                "training again."
            )


@contextmanager
def open_session(
    experiment: Experiment, systems: Sequence[System], options: LaunchOptions, lock: bool = True
) -> Iterator[Session]:
    """Validate `systems`, and yield a session that releases its resources on exit.

    Args:
        experiment: The loaded config.
        systems: The systems that the command may train.
        options: The data root, output directory and Ray address.
        lock: Whether to lock the experiment directory, waiting for a command that holds it.
    """
    with ExitStack() as exit_stack:
        if threading.current_thread() is threading.main_thread():
            # `ray job stop` sends SIGTERM, which must end the command as Ctrl-C does.
            previous_handler = signal.signal(signal.SIGTERM, signal.default_int_handler)
            exit_stack.callback(signal.signal, signal.SIGTERM, previous_handler)
        session = Session(experiment, systems, options, exit_stack)
        for system in systems:
            session.validate_system(system)
        if lock:
            directory = session.experiment_directory
            directory_lock = directory.create_lock()
            try:
                exit_stack.enter_context(directory_lock.acquire(timeout=0))
            except Timeout:
                print_message(f"Waiting for another command that writes {directory}")
                exit_stack.enter_context(directory_lock.acquire())
            caches = session.dataset_builder.caches.values()
            session.launch_recorder.add_caches(
                part.directory for cache in caches for part in (cache, *cache.members)
            )
        yield session


def _delete_probe_file(probe_file: Location) -> None:
    with suppress(OSError):  # an outage must not delay the exit
        probe_file.delete(timeout_s=1)


def _require_persistent_output(out: Location) -> None:
    if "working_dir_files" in Path(out.uri).parts:
        raise InputError(
            f"{out} is inside the job's temporary copy of its working directory, which Ray "
            "deletes: give --out an absolute path or s3://BUCKET/PREFIX"
        )
