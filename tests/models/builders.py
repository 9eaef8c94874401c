"""Seeded networks, synthetic songs and trainers that the tests of `models` share."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import torch

import models
from data_adapters.annotation import CLASSES, Annotation, Section
from models.features.spec import SPECS, Features, FeatureSpec
from models.inference.model import Model, build_network
from models.training.batch_loader import BatchLoader
from models.training.config import TrainingConfig
from models.training.sampler import Padding, Sampler, Song
from models.training.trainer import Trainer

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]
HOP_S = SPECS["chroma"].hop_s
EMBEDDING_SPEC = FeatureSpec("embeddings", 25, 1, 1, 40, source="test")
# Not imported from `models.inference.analysis`, which needs the audio libraries.
SHIPPED_MODEL = Path(models.__file__).parent / "shipped" / "billboard.safetensors"
STATIC_NETWORKS = ["spectnt", "cnn", "cnn_chorus"]
SMALL_OPTIONS = {
    "spectnt": {"width": 16, "blocks": 2},
    "cnn": {"width": 16, "layers": 2},
    "cnn_chorus": {"width": 16, "layers": 2},
    "whole_song": {"width": 16},
    "dsf": {"width": 16},
}
TINY_FRONT_END = {"channels": [4, 4], "harmonics": 1, "bins_per_semitone": 1, "pool_first": True}
TINY_OPTIONS = {
    "spectnt": {"front_end": TINY_FRONT_END, "width": 8, "blocks": 1},
    "dsf": {"front_end": TINY_FRONT_END, "width": 16, "embedding": 24},
    "cnn_chorus": {"front_end": TINY_FRONT_END, "width": 16, "layers": 3},
}
PATTERNED_FORM = ("verse", "chorus", "verse", "chorus", "bridge", "chorus")
CHROMA_FORM = ("intro", *PATTERNED_FORM, "outro")
SECTION_FRAMES = 96


def build_seeded_network(name, kind="chroma", **options):
    """Return the network `name` for features of `kind`, initialised with seed 0."""
    torch.manual_seed(0)
    return build_network(name, SPECS[kind], options)


def build_tiny_network(name, kind="chroma"):
    """Return a network with `TINY_OPTIONS`, or with its defaults if it has no entry there."""
    return build_seeded_network(name, kind, **TINY_OPTIONS.get(name, {}))


def build_small_network(name, kind="chroma", stochastic=True, channels=(4, 8), **options):
    """Return a network with `SMALL_OPTIONS`; `stochastic` enables augmentation and dropout."""
    if name == "scluster":
        return build_seeded_network(name, kind)
    if name == "spectnt" and not stochastic:
        options["dropout"] = 0
    front_end = {"channels": channels, "augment": stochastic}
    return build_seeded_network(name, kind, front_end=front_end, **SMALL_OPTIONS[name] | options)


def build_small_spectnt(kind="stft", **front_end):
    """Return a SpecTNT in evaluation mode, with three front-end blocks and options `front_end`."""
    front_end["channels"] = [4, 8, 16]
    return build_seeded_network(
        "spectnt", kind, front_end=front_end, **SMALL_OPTIONS["spectnt"]
    ).eval()


def build_song(key, features, sections, excerpt=False):
    """Return a song with one annotation."""
    annotations = (Annotation.from_sections(sections),)
    return Song(str(key), annotations, excerpt, features.duration_s, lambda: features)


def build_constant_features(kind, duration_s, value):
    """Return features whose every entry is `value`."""
    shape = (round(duration_s / SPECS[kind].hop_s), SPECS[kind].bins)
    return Features(np.full(shape, value, np.float16), 0.0, duration_s)


def build_patterned_song(kind="chroma", form=PATTERNED_FORM, section_s=20.0, seed=0):
    """Return a song with one sequence of spectra per class. The chorus has the highest level."""
    spec, rng = SPECS[kind], np.random.default_rng(seed)
    base_spectra = {name: rng.random(spec.bins) ** 2 for name in CLASSES}
    patterns = {
        name: base + 0.3 * rng.random((100, spec.bins)) for name, base in base_spectra.items()
    }
    patterns["chorus"] *= 3
    patterns["silence"] *= 0
    duration_s = section_s * len(form)
    times_s = np.arange(0, duration_s, spec.hop_s)
    frames = np.array([patterns[form[int(t // section_s)]][int(t % section_s)] for t in times_s])
    frames *= rng.uniform(0.9, 1.1, frames.shape)
    features = Features(frames.astype(np.float16), 0.0, duration_s)
    sections = [Section(n * section_s, (n + 1) * section_s, name) for n, name in enumerate(form)]
    return build_song(seed, features, sections)


def build_noise_songs(kind, durations_s=(70, 41, 5, 70, 130)):
    """Return songs of uniform noise, whose sections get shorter. Song 3 is an excerpt."""
    spec, songs = SPECS[kind], []
    for index, duration_s in enumerate(durations_s):
        shape = round(duration_s / spec.hop_s), spec.bins
        frames = np.random.default_rng(index).random(shape).astype(np.float16)
        edges_s = duration_s * np.linspace(0, 1, 12) ** 0.3
        sections = [Section(*edges_s[n : n + 2], CLASSES[n % 3]) for n in range(11)]
        features, excerpt = Features(frames, 0.01, duration_s), index == 3
        songs.append(build_song(index, features, sections[1:2] if excerpt else sections, excerpt))
    return songs


def build_three_section_song(key, excerpt=False):
    """Return 80 s of chroma whose bass bins exceed 1 only in the chorus, from 20 s to 45 s."""
    times_s = np.arange(round(80 / HOP_S)) * HOP_S
    frames = np.random.default_rng(len(key)).random((len(times_s), 24)) / 2
    frames[(times_s >= 20) & (times_s < 45), :12] += 2
    sections = [Section(0, 20, "verse"), Section(20, 45, "chorus"), Section(45, 80, "verse")]
    features = Features(frames.astype(np.float16), 0.0, 80.0)
    return build_song(key, features, sections[1:2] if excerpt else sections, excerpt)


def synthesize_chroma(seed=0):
    """Return (time, 24) chroma and its annotation. Sections of one label differ only by noise."""
    rng = np.random.default_rng(seed)
    chords = {
        label: (rng.random((12, 24)) ** 4).repeat(8, 0) for label in dict.fromkeys(CHROMA_FORM)
    }
    chroma = 2 * np.concatenate([chords[label] for label in CHROMA_FORM])
    edges_s = pairwise(HOP_S * SECTION_FRAMES * np.arange(len(CHROMA_FORM) + 1))
    sections = [Section(a, b, label) for (a, b), label in zip(edges_s, CHROMA_FORM, strict=True)]
    chroma += 0.1 * rng.random(chroma.shape)
    return torch.tensor(chroma).float(), Annotation.from_sections(sections)


def build_loader(network, songs, chunk_s, padding=None):
    """Return a CPU loader of chunks of `chunk_s` seconds, with seed 0."""
    return BatchLoader(Sampler(songs, network, chunk_s, padding or Padding(), 0))


def build_trainer(network, songs, chunk_s, **config):
    """Return a trainer with seed 0. `config` holds fields of `TrainingConfig`."""
    sampler = Sampler(songs, network, chunk_s, Padding(), 0)
    return Trainer(network, sampler, TrainingConfig(**config))


def build_noise_trainer(name, kind="chroma", device="cpu", stochastic=True, **config):
    """Return a trainer of a small network on `build_noise_songs`."""
    network = build_small_network(name, kind, stochastic).to(device)
    config = {"batch": 3, "steps_per_epoch": 4, **config}
    return build_trainer(network, build_noise_songs(kind), 12, **config)


def build_spectnt_trainer(stochastic=True, device="cpu", **config):
    """Return a trainer of a one-block SpecTNT on a song and an excerpt that it can learn."""
    network = build_small_network("spectnt", "chroma", stochastic, (2, 8), blocks=1).to(device)
    songs = [build_three_section_song("a"), build_three_section_song("bb", excerpt=True)]
    config = {"epochs": 3, "steps_per_epoch": 4, "batch": 6, "learning_rate": 0.01, **config}
    return build_trainer(network, songs, 12, **config)


def train_network(network, songs, step_count):
    """Train `network` in place on chunks of 48 s."""
    config = {"epochs": 1, "steps_per_epoch": step_count, "batch": 2, "learning_rate": 0.01}
    build_trainer(network, songs, 48.0, **config).fit(lambda network: 0.0)


def compute_flat_gradient(trainer, step=0):
    """Return the (parameters,) gradient of the batch of `step`, on the CPU."""
    trainer.step = step
    trainer.compute_gradients(trainer.load_batch())
    return torch.cat([parameter.grad.flatten() for parameter in trainer.network.parameters()]).cpu()


def predict_sections(network, features, **setting):
    """Return the estimate of `network` under the decoder setting `setting`."""
    return Model("", network, 24.0, setting).predict(features)[1]
