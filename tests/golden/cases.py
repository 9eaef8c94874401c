"""The computations whose results are recorded in values.json, and their comparison."""

import hashlib
import json
import math
from collections.abc import Callable
from dataclasses import MISSING, asdict, fields, replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from data_adapters.annotation import CLASSES, Annotation, Section
from data_adapters.synthetic.demo import write_demo_corpora
from models.features.extract import extract_features
from models.features.spec import SPECS, VOICE_SPEC, FeatureSpec, combine_specs
from models.inference.model import Model
from models.metrics import METRICS
from models.networks.registry import NETWORKS, get_network_class
from models.versions import get_version
from orchestrator.config.merging import flatten_config
from orchestrator.config.schema import RunConfig, Synthetic
from orchestrator.runs.execution import execute_run
from tests.golden import inputs
from tests.golden.internals import (
    EMBEDDING_SPECS,
    build_song,
    plan_runs,
    predict_song,
    train_network,
)
from tests.models.features.builders import build_encoder_spec, write_embeddings, write_encoder

VALUES_FILE = Path(__file__).with_name("values.json")
RECORD_COMMAND = "python -m tests.golden.record"
FIXTURES = Path(__file__).parents[1] / "fixtures/format_1"
STARTING_MODEL = FIXTURES / "finished/runs/be4dec287b22f132204a/model.safetensors"

FRONT_END = {"channels": (4, 8), "harmonics": 2, "bins_per_semitone": 1}
SMALL_OPTIONS = {
    "spectnt": {"width": 16, "blocks": 2, "front_end": FRONT_END},
    "cnn": {"width": 16, "layers": 3, "front_end": FRONT_END},
    "cnn_chorus": {"width": 16, "layers": 3, "front_end": FRONT_END},
    "dsf": {"width": 16, "embedding": 24, "front_end": FRONT_END},
    "whole_song": {"width": 16, "stacks": 2, "members": 2, "front_end": FRONT_END},
}
MUON = {"optimiser": "muon", "schedule": "one_cycle", "average": 0.9, "weight_decay": 0.2}


class Case(NamedTuple):
    """`compute` takes a temporary directory and returns a flat dict of values or lists."""

    components: tuple[str, ...]  # the versioned components that determine the values
    compute: Callable[[Path], dict]
    rel_tol: float = 1e-4
    abs_tol: float = 1e-6


def summarize_array(array):
    """Return the shape, the mean, the standard deviation and 24 entries at fixed indices."""
    values = np.asarray(array, np.float64).ravel()
    indices = np.random.RandomState(0).randint(len(values), size=24)
    moments = [values.mean().item(), values.std().item()]
    return {"shape": list(array.shape), "moments": moments, "entries": values[indices].tolist()}


def compute_features(kind, write_input, file_name, directory):
    spec = VOICE_SPEC if kind == VOICE_SPEC.kind else SPECS[kind]
    frames, start_s, duration_s = extract_features(write_input(directory / file_name), spec)
    return {
        **summarize_array(frames),
        "times": f"{start_s:.4f} s to {duration_s:.4f} s",
    }


def compute_listed_features(directory):
    """Align 25 Hz embeddings and a Whisper encoder with fixed weights to a recording's chroma."""
    path = inputs.write_audio(directory / "audio.wav")
    frame_count = round(25 * extract_features(path, SPECS["chroma"]).duration_s)
    array = np.random.RandomState(0).randn(frame_count, 4)
    write_embeddings(directory / "embeddings/mine", {"audio": array})
    encoder_spec = build_encoder_spec(
        f"hf/{write_encoder(directory / 'encoder', 'whisper')}:1+3:2s"
    )
    members = [FeatureSpec("embeddings", 25.0, 1, 1, 4, source="mine"), encoder_spec]
    spec = combine_specs([*members, SPECS["chroma"]])
    frames = extract_features(path, spec).frames
    return {
        f"{part.spec.kind}.{key}": value
        for part in spec.parts[:2]
        for key, value in summarize_array(frames[:, part.columns]).items()
    }


def compute_losses(name, kind, excerpts, directory):
    batch = 1 if name == "whole_song" else 3
    training = {"epochs": 1, "steps_per_epoch": 4, "batch": batch, "learning_rate": 0.002}
    _, log = train_network(name, kind, SMALL_OPTIONS[name], training, excerpts)
    return {key: [row[key] for row in log] for key in log[0] if key.startswith("loss")}


def compute_vocal_losses(directory):
    training = {"epochs": 1, "steps_per_epoch": 4, "batch": 1, "learning_rate": 0.01}
    _, log = train_network("vocal", "list", SMALL_OPTIONS["whole_song"], training)
    return {key: [row[key] for row in log] for key in log[0] if key.startswith("loss")}


def compute_optimization(training, directory):
    training = {"batch": 2, "learning_rate": 0.005, **training}
    network, log = train_network("cnn", "chroma", SMALL_OPTIONS["cnn"], training)
    weights = torch.nn.utils.parameters_to_vector(network.parameters())
    series = {key: [row[key] for row in log] for key in ("loss", "learning_rate")}
    return {**series, "weight_norm": weights.norm().item()}


def compute_prediction(name, directory):
    curves, estimate = predict_song(FIXTURES / f"models/{name}.safetensors", seed=6)
    return {
        **summarize_array(curves.values),
        "times_s": list(curves[1:4]),
        "ends_s": [section.end_s for section in estimate.sections],
        "labels": [section.label for section in estimate.sections],
        "confidences": list(estimate.confidences),
        "strengths": list(estimate.strengths),
    }


def compute_model_selection(directory):
    runs = plan_runs(FIXTURES / "grid.yaml", inputs.write_corpus(directory), directory / "out")
    songs = tuple(build_song(seed, SPECS["chroma"]) for seed in range(6))
    run = replace(runs["songs / adam / fold 0"], train=songs[:3], validation=songs[3:], test=())
    execute_run(run, torch.device("cpu"))
    model, log = Model.load(run.model_file.fetch_local_path()), run.log_file.read_json()
    return {
        **model.setting,
        "best_epoch": run.result_file.read_json()["best_epoch"],
        "scores": [row["validation/score"] for row in log if "validation/score" in row],
        "calibration": list(model.calibration),
    }


def compute_fine_tuning(directory):
    """Fine-tune a stored model with a new class, on songs whose first section has no label."""
    classes = f"classes=[{','.join(CLASSES)},pre-chorus]"
    overrides = f"init_from={STARTING_MODEL}", "corpora=[songs]", classes
    overrides += ("training={epochs: 2, steps_per_epoch: 2, batch: 3, learning_rate: 0.01}",)
    runs = plan_runs("finetune", inputs.write_corpus(directory), directory / "out", *overrides)
    run = next(iter(runs.values()))
    songs = [
        song._replace(annotations=(Annotation.from_sections(song.annotations[0].sections[1:]),))
        for song in run.train
    ]
    execute_run(replace(run, train=tuple(songs), test=()), torch.device("cpu"))
    # The first distillation gradient is rounding error, which Adam scales up to a full step. Later
    # losses therefore depend on the number of threads.
    log = run.log_file.read_json()[:2]
    return {key: [row[key] for row in log] for key in log[0] if key.startswith("loss")}


def compute_metric(name, directory):
    """Score shifted and relabelled sections against a full, a gapped and an unlabelled song."""
    full = inputs.build_annotation(0)
    edges_s = np.add(full.boundaries_s, [0, 0.2, -0.45, 0.55, 2.9, 0, -3.1, 1, -2]).tolist()
    labels = ("intro", "verse", "chorus", "chorus", "chorus", "verse", "chorus", "inst")
    estimate = Annotation.from_sections(map(Section, edges_s, edges_s[1:], labels, strict=False))
    gapped = Annotation.from_sections(full.sections[1:3] + full.sections[5:])
    references = full, gapped, Annotation.from_boundaries(full.boundaries_s)
    scores = [float(METRICS[name](reference, estimate)) for reference in references]
    return {"scores": [None if math.isnan(score) else score for score in scores]}


def compute_synthetic_songs(directory):
    write_demo_corpora(directory, song_count=1)
    paths = sorted(directory.rglob("*.wav"))
    features = [extract_features(path, SPECS["stft"]) for path in paths]
    label_files = sorted(
        path for path in directory.rglob("*") if path.is_file() and path not in paths
    )
    return {
        "labels": hashlib.sha256(b"".join(path.read_bytes() for path in label_files)).hexdigest(),
        "files": [path.relative_to(directory).as_posix() for path in paths],
        "durations_s": [song.duration_s for song in features],
        "levels": [song.frames.mean(dtype=np.float64).item() for song in features],
    }


def serialize_defaults(defaults, directory):
    return json.loads(json.dumps(dict(flatten_config(defaults))))


def build_default_cases():
    """Return a case for each set of defaults. Ids leave them out, so a change needs a version."""
    spec_defaults = {
        field.name: field.default for field in fields(FeatureSpec) if field.default is not MISSING
    }
    defaults = {
        **{f"features/{kind}": spec_defaults for kind in SPECS},
        **{f"networks/{name}": asdict(get_network_class(name).Options()) for name in NETWORKS},
        "training": RunConfig().model_dump(
            exclude={"network", "features", "song_share", "extra", "fine_tuning"}
        ),
        "fine_tuning": asdict(RunConfig().fine_tuning),
        "synthetic_songs": Synthetic().model_dump(),
    }
    return {
        f"defaults/{component}": Case((component,), partial(serialize_defaults, values), 0, 0)
        for component, values in defaults.items()
    }


def build_cases():
    """Return every case by its name."""
    cases = build_default_cases()
    sources = [(kind, inputs.write_audio, "audio.wav") for kind in (*SPECS, "voice")] + [
        ("mel", inputs.write_mel, "song-mel.npy"),
        ("chroma", partial(inputs.write_chroma, seed=0, hop_s=2048 / 44100), "bothchroma.csv"),
    ]
    for kind, write_input, file_name in sources:
        compute = partial(compute_features, kind, write_input, file_name)
        # Features are float16, whose last bit is up to 1e-3 of a value.
        components = (f"features/{kind}", *["audio_decoding"] * file_name.endswith(".wav"))
        cases[f"features/{kind}/{file_name}"] = Case(components, compute, 1.5e-3, 1e-4)
    components = ("features/list", "features/embeddings", "features/hf", "audio_decoding")
    cases["features/list/audio.wav"] = Case(components, compute_listed_features, 3e-3, 2e-3)
    for name in SMALL_OPTIONS:
        for kind, excerpts in [("chroma", False), ("chroma", True), ("stft", False), ("mel", True)]:
            cases[f"loss/{name}/{kind}/{'excerpts' if excerpts else 'songs'}"] = Case(
                (f"networks/{name}", "training"), partial(compute_losses, name, kind, excerpts)
            )
    for name in ("cnn", "whole_song"):
        for kind in EMBEDDING_SPECS:
            cases[f"loss/{name}/{kind}/songs"] = Case(
                (f"networks/{name}", "training"), partial(compute_losses, name, kind, False)
            )
    cases["loss/vocal/list/songs"] = Case(("networks/vocal", "training"), compute_vocal_losses)
    cases["fine_tuning"] = Case(
        ("fine_tuning", "training", "networks/cnn"), compute_fine_tuning, 5e-3
    )
    for name, training in {
        "adam_plateau": {"epochs": 6, "steps_per_epoch": 1},
        "muon_one_cycle": {"epochs": 1, "steps_per_epoch": 8, "clip": 0.5, **MUON},
    }.items():
        compute = partial(compute_optimization, training)
        cases[f"training/{name}"] = Case(("training", "networks/cnn"), compute)
    components = ("training", "inference", "networks/cnn", "metrics/HR.5F", "metrics/ACC")
    cases["training/model_selection"] = Case(components, compute_model_selection, 1e-3, 1e-4)
    for name in (*SMALL_OPTIONS, "scluster"):
        compute = partial(compute_prediction, name)
        cases[f"prediction/{name}"] = Case((f"networks/{name}", "inference"), compute, 1e-4, 1e-4)
    for name in METRICS:
        cases[f"metrics/{name}"] = Case((f"metrics/{name}",), partial(compute_metric, name), 1e-7)
    cases["synthetic_songs"] = Case(("synthetic_songs", "features/stft"), compute_synthetic_songs)
    return cases


def read_recorded_cases():
    """Return the content of values.json."""
    return json.loads(VALUES_FILE.read_text())


def is_close(actual, expected, case):
    """Compare floats within the tolerance of `case`, lists by item, and other values exactly."""
    if isinstance(actual, list) and isinstance(expected, list):
        return len(actual) == len(expected) and all(
            is_close(*pair, case) for pair in zip(actual, expected, strict=True)
        )
    if isinstance(actual, float) and isinstance(expected, float):
        return math.isclose(actual, expected, rel_tol=case.rel_tol, abs_tol=case.abs_tol)
    return actual == expected


def find_differences(case, actual, expected):
    """Return one line for each expected value that is missing or beyond the case's tolerance."""
    return [
        f"{key}: {actual.get(key)}, but recorded: {expected[key]}"
        for key in expected
        if key not in actual or not is_close(actual[key], expected[key], case)
    ]


def get_versions(case):
    """Return the current version of each component of `case`."""
    return {component: get_version(component) for component in case.components}


def describe_unversioned_change(name, actual, record):
    """Return an error message if values changed while no component was incremented, else ""."""
    case = CASES[name]
    if record is None or any(
        get_version(component) > version for component, version in record["versions"].items()
    ):
        return ""
    if not (differences := find_differences(case, actual, record["values"])):
        return ""
    return (
        f"{name} changed without a new version, so stored runs would give stale results. If the "
        f"change is intended, increment the version of {' or '.join(case.components)} in "
        f"models/versions.py, and run `{RECORD_COMMAND}`.\n" + "\n".join(differences)
    )


def is_record_current(name, actual, record):
    """Return whether `record` has the current versions of its case and the keys of `actual`."""
    return (
        record is not None
        and record["versions"] == get_versions(CASES[name])
        and record["values"].keys() == actual.keys()
    )


CASES = build_cases()
