"""The schema of a config. The defaults are the MuSFA paper's values."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveInt,
    model_validator,
)

from data_adapters.annotation import CLASSES
from data_adapters.labels.taxonomy import normalize_label
from models.features.registry import NAME_EXAMPLES, parse_feature_name
from models.training.config import FineTuningConfig, TrainingConfig
from models.training.sampler import Padding

DEFAULT_NETWORK = "spectnt"
ALL_CORPORA = ("all",)  # the value of `corpora` that selects every corpus in the data root

FeatureNames = str | tuple[str, ...]  # one name, or a list of two or more
PositiveFraction = Annotated[float, Field(gt=0, le=1)]
PositiveFloat = Annotated[float, Field(gt=0)]
MAX_OPENING_SILENCE_S = 2.0  # a longer silence is an ordinary section


def _validate_classes(classes: tuple[str, ...]) -> tuple[str, ...]:
    keys = set(map(normalize_label, classes))
    if len(keys) < max(2, len(classes)) or not all(keys) or not all(map(str.isprintable, classes)):
        raise ValueError("must list at least two distinct names")
    return classes


# A single name stands for a list of one.
Names = Annotated[
    tuple[str, ...], BeforeValidator(lambda value: [value] if isinstance(value, str) else value)
]


class ConfigModel(BaseModel):
    """The base of all config sections: immutable, and rejects unknown keys, NaN and infinity."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True
    )


@dataclass(frozen=True)
class Excerpts(Padding):
    """The keys under `excerpts`: the padding and the number of partially labelled examples."""

    share: Annotated[float, Field(ge=0, le=1)] = 1.0  # the fraction of all excerpts to use
    per_song: NonNegativeInt = 0  # excerpts from each song that `song_share` excludes


def _validate_features(value: object) -> FeatureNames:
    """Check the syntax of each name, and return a list of one name as that name."""
    names: list[Any] = list(value) if isinstance(value, list | tuple) else [value]
    if not names or not all(isinstance(name, str) for name in names):
        raise ValueError(f"write one name or a list of names, such as {NAME_EXAMPLES}")
    if value != "auto" and len(set(map(parse_feature_name, names))) < len(names):
        raise ValueError("list each name once")
    return names[0] if len(names) == 1 else tuple(names)


class RunConfig(ConfigModel):
    """The keys that a system, an axis or a sweep may override."""

    seed: NonNegativeInt = 0
    features: Annotated[FeatureNames, BeforeValidator(_validate_features)] = "auto"
    chunk_s: Annotated[float, Field(ge=1, le=600)] = 24.0
    network: dict[str, Any] = {"name": DEFAULT_NETWORK}  # and that network's options
    training: TrainingConfig = TrainingConfig()
    song_share: PositiveFraction = 1.0  # of the training songs, which keep all labels
    extra: tuple[str, ...] = ()  # training-only corpora, used by the systems that list them
    excerpts: Excerpts = Excerpts()
    classes: Annotated[tuple[str, ...], AfterValidator(_validate_classes)] = CLASSES
    init_from: str | None = Field(default=None, min_length=1)  # `shipped`, a file or an S3 URI
    freeze: Names = ()  # the parts of the starting model that are not trained
    fine_tuning: FineTuningConfig = FineTuningConfig()

    @property
    def network_name(self) -> str:
        """The value of `network.name`."""
        return self.network["name"]

    @property
    def network_options(self) -> dict[str, Any]:
        """The keys under `network`, except `name`."""
        return {key: value for key, value in self.network.items() if key != "name"}


class Validation(ConfigModel):
    """The keys under `validation`, which select the validation songs."""

    share: Annotated[float, Field(gt=0, lt=1)] = 0.1
    corpora: tuple[str, ...] = ()  # if set, these corpora are the validation set


class Resources(ConfigModel):
    """The keys under `resources`. They are not part of a run's id."""

    workers: PositiveInt = 1  # for each run
    cpus: PositiveInt | None = None  # for each worker; by default its share of the node
    gpus: Annotated[float, Field(ge=0, le=1)] | None = None  # by default one GPU or a fraction
    groups: PositiveInt | None = None  # concurrent runs; by default as many as fit

    @model_validator(mode="after")
    def _validate_gpu_sharing(self) -> Self:
        if self.workers > 1 and 0 < (self.gpus or 0) < 1:
            raise ValueError("the workers of one run cannot share a GPU: set resources.gpus=1")
        return self


class Synthetic(ConfigModel):
    """The keys under `synthetic`. `songs` is the size of the synthetic Harmonix corpus."""

    songs: Annotated[int, Field(ge=8, le=2000)] = 24
    seed: NonNegativeInt = 0


class Range(ConfigModel):
    """A sweep's interval, sampled uniformly or log-uniformly. Integer bounds give integers."""

    low: int | float
    high: int | float
    log: bool = False

    @model_validator(mode="after")
    def _validate_bounds(self) -> Self:
        if self.low >= self.high or (self.log and self.low <= 0):
            raise ValueError("low must be below high, and above 0 with log")
        return self


class Sweep(ConfigModel):
    """The keys under `sweep`: the search space, the algorithm and its budget."""

    space: dict[str, Annotated[list[Any], Field(min_length=1)] | Range] = Field(min_length=1)
    search: Literal["grid", "random", "optuna"] = "grid"
    trials: PositiveInt | None = None
    time_s: PositiveFloat | None = None
    asha: bool = True
    metrics: tuple[str, ...] = Field(("HR.5F", "ACC"), min_length=1)  # their mean is the score

    @model_validator(mode="after")
    def _validate_budget(self) -> Self:
        if self.search == "grid" and any(
            isinstance(values, Range) for values in self.space.values()
        ):
            raise ValueError("a grid search takes lists: for a range use search=random or optuna")
        if self.search != "grid" and not (self.trials or self.time_s):
            raise ValueError(f"a {self.search} search needs a budget: set trials or time_s")
        return self


class GridConfig(RunConfig):
    """All top-level keys of a config, which docs/configs.md describes."""

    name: str = Field(pattern=r"^\w[\w .+()-]*$", max_length=100)
    corpora: Names = Field(min_length=1)
    mappings: dict[str, str] = {}
    synthetic: Synthetic | None = None  # generated and used if there is no data root
    tests: dict[str, Annotated[int, Field(ge=2)] | Literal["held_out"]] = {}
    folds: tuple[NonNegativeInt, ...] = ()  # the fold indices to run; empty for all
    splits: str | None = None  # a splits.csv that replaces the computed splits
    split_seed: NonNegativeInt = 0
    validation: Validation = Validation()
    allow_leaks: bool = False
    score_on: Literal["test", "validation"] = "test"
    opening_silence_s: Annotated[float, Field(ge=0, lt=MAX_OPENING_SILENCE_S)] = 0.0
    systems: dict[str, dict[str, Any] | None] = {}
    only: tuple[str, ...] = ()  # the systems to run; empty for all
    axes: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    seeds: tuple[NonNegativeInt, ...] = ()
    baseline: str | None = None  # the row that all others are compared with
    outputs: dict[str, str] = {}  # row name -> directory of another tool's label files
    notes: tuple[str, ...] = ()  # printed below the table
    resources: Resources = Resources()
    sweep: Sweep | None = None

    @model_validator(mode="after")
    def _validate_opening_silence(self) -> Self:
        if self.opening_silence_s and "silence" not in self.classes:
            raise ValueError("opening_silence_s needs the class silence: add it, or set this to 0")
        return self


class System(ConfigModel):
    """A named, resolved run config. It has one table row for each test corpus."""

    name: str = ""
    run: RunConfig
    versus: str | None = None  # the row that this system is compared with
    tests: tuple[str, ...] = ()  # the test corpora; empty for all
    # The `StartingModel` of `run.init_from`, whose module imports this one.
    starting_model: Any = Field(default=None, exclude=True, repr=False)
