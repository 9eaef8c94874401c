"""The registry of published corpora, by the name of their directory in the data root."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from data_adapters.annotation import CLASSES
from data_adapters.common.garbage_collection import pause_garbage_collection
from data_adapters.corpora import billboard, custom, harmonix, hlsd, isophonics, rwc_pop, salami
from data_adapters.corpora.corpus import Corpus, CorpusSource
from data_adapters.errors import InputError
from data_adapters.labels.taxonomy import Taxonomy


@dataclass(frozen=True)
class CorpusEntry:
    """The description of a published corpus.

    Attributes:
        directory: The name of its directory in the data root.
        reader: The `read(source, corpus)` function, which adds the tracks to `corpus`.
        title: The display name.
        paper_song_count: The number of songs (sections for HLSD) in the MuSFA paper, if used there.
        licence: The publisher's terms.
        setup_instructions: Where to obtain the files, and where to put them in the data root.
        auxiliary_directories: Other directories of the data root that the reader uses.
    """

    directory: str
    reader: Callable[[CorpusSource, Corpus], None]
    title: str
    paper_song_count: int | None
    licence: str
    setup_instructions: str
    auxiliary_directories: tuple[str, ...] = ()


_ENTRIES = (
    CorpusEntry(
        "harmonix",
        harmonix.read,
        "Harmonix",
        912,
        "MIT",
        "Put dataset/ from github.com/urinieto/harmonixset in harmonix/. Add the mel spectrograms "
        "that it links to (<id>-mel.npy and info.json) in harmonix/melspecs/, or your recordings "
        "as harmonix/audio/<id>.mp3.",
    ),
    CorpusEntry(
        "salami",
        salami.read,
        "SALAMI-pop",
        274,
        "CC0 (labels)",
        "Put annotations/ and metadata/ from github.com/DDMAL/salami-data-public in salami/, and "
        "your own recordings as salami/audio/<id>.mp3.",
    ),
    CorpusEntry(
        "rwc_pop",
        rwc_pop.read,
        "RWC-Pop",
        100,
        "CC BY-NC 4.0 (audio); the AIST labels may not be redistributed",
        "Run `musfa data fetch rwc_pop` (4 GB), which puts AIST's AIST.RWC-MDB-P-2001.CHORUS and "
        "the metadata.csv of github.com/rwc-music/rwc-annotations in rwc_pop/, and RWC-P.zip of "
        "zenodo.org/records/18656623 in rwc_pop/audio/.",
    ),
    CorpusEntry(
        "isophonics",
        isophonics.read,
        "Isophonics",
        277,
        "none stated",
        "Put the segment labels from isophonics.net (or their JAMS from "
        "github.com/urinieto/msaf-data) in isophonics/, TUT's Beatles labels in beatles_tut/, and "
        "your own recordings, named as the label files, in isophonics/audio/.",
        (isophonics.TUT_DIRECTORY,),
    ),
    CorpusEntry(
        "hlsd",
        hlsd.read,
        "HLSD",
        18_843,
        "academic use only",
        "Put datasets/xml/ from github.com/wayne391/lead-sheet-dataset in hlsd/, and your own "
        "recordings as hlsd/audio/<YouTubeID>.m4a.",
    ),
    CorpusEntry(
        "billboard",
        billboard.read,
        "Billboard",
        None,
        "CC0",
        "Run `musfa data fetch billboard`, which puts its labels and chroma in billboard/.",
    ),
)
CORPORA = {entry.directory: entry for entry in _ENTRIES}


@pause_garbage_collection()
def read_corpus(
    name: str,
    root: Path,
    mappings: Mapping[str, str] = {},
    prefer_mel: bool = False,
    classes: Sequence[str] = CLASSES,
    embeddings_name: str = "",
) -> Corpus:
    """Read the labels and metadata of the corpus in `root / name`. No signal file is opened.

    Pass the result through `check_corpus` before training: the recordings' durations determine
    which tracks are usable, and the end of a last section that has none.

    Args:
        name: A key of `CORPORA`, or the directory name of a user's corpus.
        root: The data root.
        mappings: Classes by label. They take priority over the built-in rules.
        prefer_mel: Whether a published mel file takes priority over audio.
        classes: The class names. A label that maps to none of them has no class.
        embeddings_name: If given, the tracks' signals are the arrays in `embeddings/<this name>`.

    Returns:
        The corpus. A published corpus that is absent from `root` has no tracks.

    Raises:
        InputError: `name` is unknown, `mappings` is invalid, or a metadata file is invalid.
    """
    if name not in CORPORA and not (root / name).is_dir():
        raise InputError(
            f"{root / name} is not a directory. Specify a directory of recordings and label files "
            f"in the data root, or one of {', '.join(CORPORA)}."
        )
    source = CorpusSource(root / name, Taxonomy(mappings, classes), prefer_mel, embeddings_name)
    corpus = Corpus(name, embeddings_names=tuple(source.embeddings))
    reader = CORPORA[name].reader if name in CORPORA else custom.read
    reader(source, corpus)
    return corpus
