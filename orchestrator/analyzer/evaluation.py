"""Scoring of any system's labels against reference annotations."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from os import PathLike
from pathlib import Path, PurePosixPath
from typing import Any

from data_adapters.annotation import CLASSES
from data_adapters.corpora import custom
from data_adapters.corpora.corpus import Corpus
from data_adapters.errors import InputError
from data_adapters.files.audio import AUDIO_SUFFIXES
from data_adapters.files.discovery import pair_by_name, walk_files
from data_adapters.labels.reading import parse_label_file, parse_single_song
from data_adapters.labels.rows import (
    OPEN_END_S,
    ParsedSong,
    ParseLog,
    build_song_annotations,
    resolve_open_end,
)
from data_adapters.labels.taxonomy import Taxonomy
from data_adapters.labels.times import Source
from models import metrics
from models.inference.analysis import Analysis
from orchestrator.analyzer.label_objects import parse_object
from orchestrator.analyzer.output_directory import CONFLICT_SUFFIX, SUMMARY_NAME

SongLabels = list[tuple[Source, ParsedSong]] | InputError  # one item for each file of the song
LabelsBySong = dict[str, SongLabels]
Scores = dict[str, float | None]  # None where a metric is undefined for the labels

_SINGLE_SONG_NAME = "song"
# The parts of a published corpus's file names that do not identify the song.
_CORPUS_AFFIX = re.compile(
    r"/(salami_chords|bothchroma|audio|parsed/textfile\d_functions)$|\.chorus$|Isophonics_",
    re.IGNORECASE,
)


@dataclass
class Evaluation:
    """The scores of a set of songs. The field names are the keys of `--json`.

    Attributes:
        mean: Each metric's mean over the songs for which it is defined.
        songs: The number of songs in each mean.
        tracks: The scores of each song.
        failed: The error message of each matched song that could not be scored.
        without_estimate: Names of references with no estimate.
        without_reference: Names of estimates with no reference.
        unknown_labels: The number of sections with each word that maps to no class.
    """

    mean: Scores = field(default_factory=dict)
    songs: dict[str, int] = field(default_factory=dict)
    tracks: dict[str, Scores] = field(default_factory=dict)
    failed: dict[str, str] = field(default_factory=dict)
    without_estimate: list[str] = field(default_factory=list)
    without_reference: list[str] = field(default_factory=list)
    unknown_labels: dict[str, int] = field(default_factory=dict)


def evaluate_labels(
    reference: Any,
    estimate: Any,
    mappings: Mapping[str, str] = {},
    classes: Sequence[str] | None = None,
    track_progress: Callable[[list[str]], Iterable[str]] = iter,
) -> Evaluation:
    """Score one song, or two collections of songs that are matched by name.

    Args:
        reference: A path or labels in memory; see `musfa.evaluate`.
        estimate: The same for the system under test.
        mappings: Classes by label, for both sides.
        classes: The class names. If None, those that the estimate lists, or else `CLASSES`.
        track_progress: Wraps the iteration over song names.

    Raises:
        InputError: A path is missing, or no song could be scored.
    """
    references, is_single_reference = _read_songs("reference", reference)
    estimates, is_single_estimate = _read_songs("estimate", estimate)
    if is_single_reference and is_single_estimate:
        pairs = dict(zip(references, estimates, strict=True))
    else:
        pairs = _match_names(references, estimates)
        if len(pairs) < len(estimates):
            renamed = _remove_corpus_affixes(references), _remove_corpus_affixes(estimates)
            if len(renamed_pairs := _match_names(*renamed)) > len(pairs):
                (references, estimates), pairs = renamed, renamed_pairs

    @cache
    def get_taxonomy(own_classes: tuple[str, ...]) -> Taxonomy:
        return Taxonomy(mappings, classes or own_classes or CLASSES)

    result = Evaluation(
        without_estimate=sorted(references.keys() - pairs.keys()),
        without_reference=sorted(estimates.keys() - set(pairs.values())),
    )
    unknown_counts: Counter[str] = Counter()
    for name in track_progress(sorted(pairs)):
        try:
            log = ParseLog()
            scores = _score_song(references[name], estimates[pairs[name]], get_taxonomy, log)
            result.tracks[name] = {k: None if math.isnan(v) else v for k, v in scores.items()}
            unknown_counts += log.count_unknown_labels()
        except InputError as error:
            result.failed[name] = str(error)
    if not result.tracks:
        all_labels = (*references.values(), *estimates.values())
        read_errors = (str(labels) for labels in all_labels if isinstance(labels, InputError))
        first_error = next(chain(result.failed.values(), read_errors), "")
        unmatched = (
            f"no song of {_describe_source('the estimate', estimate)} has a reference of the same "
            f"name in {_describe_source('the reference', reference)}."
        )
        raise InputError(
            first_error if pairs else f"{unmatched} {first_error or 'Rename the songs.'}"
        )
    for metric in metrics.METRICS:
        values = [v for scores in result.tracks.values() if (v := scores[metric]) is not None]
        result.mean[metric] = metrics.compute_nan_mean(values) if values else None
        result.songs[metric] = len(values)
    result.unknown_labels = dict(unknown_counts.most_common())
    return result


def _describe_source(role: str, labels: Any) -> str:
    return str(labels) if isinstance(labels, str | PathLike) else role


def _read_songs(role: str, labels: Any) -> tuple[LabelsBySong, bool]:
    """Return the songs of one side, and whether it is one song and not a collection."""
    if isinstance(labels, str | PathLike):
        return _read_path(Path(labels).expanduser())
    if isinstance(labels, list | tuple) and labels and all(isinstance(x, Analysis) for x in labels):
        if len({analysis.name for analysis in labels}) < len(labels):
            raise InputError(f"{role} has two analyses with one name. Pass a dict of them by song.")
        labels = {analysis.name: analysis for analysis in labels}
    if not isinstance(labels, Mapping) or "sections" in labels:
        name = Path(labels.name).stem if isinstance(labels, Analysis) else _SINGLE_SONG_NAME
        return {name: _read_object(role, labels)}, True
    return {
        str(name): _read_object(f"{role}[{name!r}]", value) for name, value in labels.items()
    }, False


def _read_object(name: str, labels: Any) -> SongLabels:
    if isinstance(labels, Analysis):
        labels = labels.to_dict() | {"classes": labels.curves.classes}
    try:
        if isinstance(labels, str | PathLike):
            return [(path := Path(labels).expanduser(), parse_single_song(path))]
        if isinstance(labels, Mapping) and "sections" in labels:
            song = parse_object(name, labels["sections"])
            song.classes = tuple(labels.get("classes", ()))
            return [(name, song)]
        return [(name, parse_object(name, labels))]
    except InputError as error:
        return error


def _read_path(path: Path) -> tuple[LabelsBySong, bool]:
    if not path.exists():
        raise InputError(f"{path}: no such file or directory. Check the path.")
    if path.is_dir():
        files, directory = list(walk_files(path)), path
    elif len(songs := parse_label_file(path)) > 1:
        files, directory = [path], path.parent
    else:
        return {path.stem: [(path, next(iter(songs.values()), ParsedSong({"": []})))]}, True
    parsed = custom.parse_songs(files, directory, corpus := Corpus(path.name))
    labels: LabelsBySong = {name: [song] for name, song in parsed.items()}
    labels |= {name: InputError(reason) for name, reason in corpus.excluded.items()}
    for name in (SUMMARY_NAME, SUMMARY_NAME + CONFLICT_SUFFIX):  # the summary CSV holds no labels
        if name in corpus.excluded or (name in parsed and parsed[name][0].suffix == ".csv"):
            del labels[name]
    return labels, False


def _remove_corpus_affixes(songs: LabelsBySong) -> LabelsBySong:
    """Rename `0003/salami_chords` to `0003`, and join the files of SALAMI's two annotators."""
    renamed: LabelsBySong = {}
    for name, labels in songs.items():
        if not re.search(r"/textfile\w+case$|/textfile\d$", name):  # SALAMI's other levels
            earlier = renamed.get(name := _CORPUS_AFFIX.sub("", name).replace("RWC_P", "RM-P"), [])
            if not isinstance(earlier, InputError):
                renamed[name] = labels if isinstance(labels, InputError) else earlier + labels
    return renamed


def _match_names(references: LabelsBySong, estimates: LabelsBySong) -> dict[str, str]:
    """Map reference names to estimate names. `a.musfa.lab` and `a.mp3.lab` both match `a`."""
    names_by_stem: dict[str, list[str]] = {}
    for name in estimates:
        stem = name.removesuffix(CONFLICT_SUFFIX)
        if stem not in references and stem.lower().endswith(AUDIO_SUFFIXES):
            stem = str(PurePosixPath(stem).with_suffix(""))
        names_by_stem.setdefault(stem, []).append(name)
    # If both exist, the name with CONFLICT_SUFFIX is the estimate and the other a user's file.
    estimate_names = {
        stem: stem + CONFLICT_SUFFIX if stem + CONFLICT_SUFFIX in names else names[0]
        for stem, names in names_by_stem.items()
    }
    paths = {stem: Path(name) for stem, name in estimate_names.items()}
    names_by_path = {Path(name): name for name in estimate_names.values()}
    return {name: names_by_path[path] for name, path in pair_by_name(references, paths).items()}


def _score_song(
    reference_files: SongLabels,
    estimate_files: SongLabels,
    get_taxonomy: Callable[[tuple[str, ...]], Taxonomy],
    log: ParseLog,
) -> dict[str, float]:
    if isinstance(reference_files, InputError):
        raise reference_files
    if isinstance(estimate_files, InputError):
        raise estimate_files
    reference_name, estimate_name = reference_files[0][0], estimate_files[0][0]
    taxonomy = get_taxonomy(estimate_files[0][1].classes or reference_files[0][1].classes)
    references, estimates = (
        [a for file in files for a in build_song_annotations(*file, taxonomy, log, OPEN_END_S)]
        for files in (reference_files, estimate_files)
    )
    if len(estimates) > 1:
        raise InputError(
            f"{estimate_name} holds {len(estimates)} annotations, but an estimate has one. Keep "
            "one, or give it first if it is the reference."
        )
    # An open-ended last section ends at the latest end time that any annotation states.
    ends_s = [annotation.span.end_s for annotation in (*references, *estimates)]
    if (end_s := max((e for e in ends_s if e != OPEN_END_S), default=None)) is None:
        raise InputError(
            f"neither {reference_name} nor {estimate_name} says where the song ends. Add a row "
            "named end."
        )
    estimate = resolve_open_end(estimates[0], end_s)
    references = [resolve_open_end(reference, end_s) for reference in references]
    longest = max(references, key=lambda reference: reference.span.end_s)
    metrics.check_lengths(longest, estimate, str(reference_name), str(estimate_name))
    defined = metrics.select_defined_metrics(metrics.METRICS, taxonomy.classes)
    undefined = {name: math.nan for name in metrics.METRICS if name not in defined}
    scores = [
        metrics.score_estimate([reference], metrics.pad_estimate(estimate, reference.span))
        | undefined
        for reference in references
    ]
    return {name: metrics.compute_nan_mean(s[name] for s in scores) for name in scores[0]}
