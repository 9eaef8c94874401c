"""A run, and the files in its directory."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from models.features.spec import FeatureSpec
from models.training.sampler import Song
from orchestrator.common.hashing import compute_digest
from orchestrator.common.storage import Location
from orchestrator.config.schema import RunConfig
from orchestrator.config.starting_model import StartingModel
from orchestrator.data.training_songs import TrainingSongs

FORMAT_VERSION = 1


@dataclass(frozen=True, eq=False)
class Run:
    """One model to train and to test.

    Attributes:
        name: The label in messages and in MLflow. It is not part of the id.
        config: The resolved config, with every network option.
        spec: The features that `config.features` resolved to.
        train: The training songs, sorted by key, as are `validation` and `test`.
        identity: The JSON values that determine the model.
        test_id: The hash of the test songs. It is separate from `training_id`, so that other
            test songs need no retraining.
        data_fingerprint: The hash of the labels and recordings of all songs.
        synthetic: Whether the songs are synthetic.
        output_directory: The value of `--out`.
        training_songs: The identifiers of `train` and `validation`, for the model file.
        starting_model: The model that `config.init_from` names.
        fold: The index of the fold; None for a held-out corpus and for a single model.
    """

    name: str
    config: RunConfig
    spec: FeatureSpec
    train: tuple[Song, ...]
    validation: tuple[Song, ...]
    test: tuple[Song, ...]
    identity: dict[str, Any]
    test_id: str
    data_fingerprint: str
    synthetic: bool
    output_directory: Location
    training_songs: TrainingSongs
    starting_model: StartingModel | None = None
    fold: int | None = None

    @cached_property
    def training_id(self) -> str:
        """The hash of `identity`."""
        return compute_digest(self.identity)

    @property
    def id(self) -> str:
        """The id of this model's result on these test songs."""
        return f"{self.training_id}-{self.test_id}"

    @property
    def directory(self) -> Location:
        """The directory that all runs with this `training_id` share."""
        return self.output_directory / f"runs/{self.training_id}"

    @property
    def record_file(self) -> Location:
        """The identity, config, song keys and software versions."""
        return self.directory / "run.json"

    @property
    def checkpoint_file(self) -> Location:
        """The trainer's state after the last epoch. It is deleted when training ends."""
        return self.directory / "checkpoint.pt"

    @property
    def log_file(self) -> Location:
        """The losses and validation scores up to the last checkpoint."""
        return self.directory / "log.json"

    @property
    def model_file(self) -> Location:
        """The trained model."""
        return self.directory / "model.safetensors"

    @property
    def training_file(self) -> Location:
        """The part of the result that does not depend on the test songs."""
        return self.directory / "training.json"

    @property
    def result_file(self) -> Location:
        """The predictions and scores. It is written last, so it marks the run as finished."""
        return self.directory / f"result-{self.test_id}.json"

    def read_saved_step(self) -> int:
        """Return the training step from which the run would resume."""
        return self.log_file.read_json([{"step": 0}])[-1]["step"]
