"""The only module of the golden tests that calls the trainer, the sampler and the planner."""

import torch

from data_adapters.annotation import Annotation
from models.features.spec import SPECS, Features, FeatureSpec, combine_specs
from models.inference.model import Model, build_network
from models.training.config import TrainingConfig
from models.training.sampler import Padding, Sampler, Song
from models.training.trainer import Trainer
from tests.golden.inputs import build_annotation, build_frames
from tests.orchestrator.builders import plan_experiment

CHUNK_S = 12.0
EMBEDDING = FeatureSpec("embeddings", 25, 1, 1, 200, source="golden")
EMBEDDING_SPECS = {"embeddings": EMBEDDING, "list": combine_specs([SPECS["chroma"], EMBEDDING])}
# This seed gives the songs that the stored runs were tested, validated and trained on.
STORED_SPLIT = "split_seed=1194"


def build_song(seed, spec, excerpt=False):
    """Return the synthetic song of `seed`; as an excerpt, only its third section is labelled."""
    annotation = build_annotation(seed)
    duration_s = annotation.span.end_s
    features = Features(build_frames(seed, spec.hop_s, spec.bins), 0.0, duration_s)
    if excerpt:
        annotation = Annotation.from_sections(annotation.sections[2:3])
    return Song(f"song/{seed}", (annotation,), excerpt, duration_s, lambda: features)


def train_network(name, kind, options, training, excerpts=False):
    """Train on four synthetic songs on the CPU, and return the network and the log rows."""
    spec = (SPECS | EMBEDDING_SPECS)[kind]
    songs = [build_song(seed, spec, excerpts and seed > 0) for seed in range(4)]
    torch.manual_seed(0)
    network = build_network(name, spec, options)
    trainer = Trainer(
        network, Sampler(songs, network, CHUNK_S, Padding(), 0), TrainingConfig(**training)
    )
    trainer.fit(lambda network: 0.5)
    return network, trainer.log


def predict_song(model_path, seed):
    """Return the curves and the estimate of a model file for the synthetic song of `seed`."""
    model = Model.load(model_path)
    return model.predict(build_song(seed, model.spec).features())


def plan_runs(config_path, data_root, output_directory, *overrides):
    """Extract features in this process, without Ray, and return the config's runs by name."""
    overrides = STORED_SPLIT, *overrides
    row_plans, _ = plan_experiment(output_directory, data_root, *overrides, name=str(config_path))
    return {run.name: run for row_plan in row_plans for run in row_plan.runs}
