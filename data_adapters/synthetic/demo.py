"""Generation of a synthetic data root in the layouts of the paper's five corpora."""

import math
import random
from pathlib import Path

from data_adapters.annotation import Annotation
from data_adapters.files.encoding import write_wav
from data_adapters.synthetic.instruments import SAMPLE_RATE_HZ
from data_adapters.synthetic.layouts import LABEL_WRITERS, SongEntry
from data_adapters.synthetic.songs import render_song

EXCERPTS_PER_SONG = 3


def write_demo_corpora(root: Path, song_count: int = 24, seed: int = 0) -> None:
    """Write synthetic recordings and labels for the five corpora.

    Args:
        root: The data root to write to.
        song_count: The number of Harmonix songs. SALAMI, RWC-Pop and Isophonics each get half as
            many, and HLSD gets twice as many excerpts; both are rounded up.
        seed: The seed of the songs.
    """
    counts = dict.fromkeys(LABEL_WRITERS, math.ceil(song_count / 2))
    counts |= {"harmonix": song_count, "hlsd": math.ceil(2 * song_count / EXCERPTS_PER_SONG)}
    for corpus_index, (corpus_name, count) in enumerate(counts.items()):
        artist_count = max(min(count, 4), count // 2)
        entries = []
        audio_directory = root / corpus_name / "audio"
        for number in range(1, count + 1):
            samples, annotation = render_song((seed, corpus_index, number))
            # A temporary name: the label writer determines the final one.
            write_wav(audio_directory / f".{number}", samples, SAMPLE_RATE_HZ)
            if corpus_name == "hlsd":
                rng = random.Random(f"{seed}/{number}")
                annotation = sample_sections(annotation, EXCERPTS_PER_SONG, rng)
            artist = f"Synthetic Band {'ABCDE'[corpus_index]}{number % artist_count + 1}"
            entries.append(SongEntry(number, artist, f"Synthetic Song {number}", annotation))
        for number, name in enumerate(LABEL_WRITERS[corpus_name](root / corpus_name, entries), 1):
            (audio_directory / name).parent.mkdir(parents=True, exist_ok=True)
            (audio_directory / f".{number}").replace(audio_directory / f"{name}.wav")


def sample_sections(annotation: Annotation, count: int, rng: random.Random) -> Annotation:
    """Keep one random section of each of `count` classes, to imitate HookTheory's labels."""
    shuffled = rng.sample(annotation.sections, len(annotation.sections))
    sections_by_class = {section.label: section for section in shuffled}
    return Annotation.from_sections(list(sections_by_class.values())[:count])
