"""Reader for Isophonics (Mauch et al., ISMIR 2009), with TUT's Beatles labels (Paulus, 2010)."""

from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path

from data_adapters.common.names import fold_case_and_accents, get_lead_artist_key, parse_title
from data_adapters.corpora.corpus import Corpus, CorpusSource
from data_adapters.files.discovery import get_relative_stem, pair_by_name, walk_files
from data_adapters.labels.reading import parse_published_song
from data_adapters.labels.rows import build_song_annotations
from data_adapters.track import Track

TUT_DIRECTORY = "beatles_tut"
_ARTISTS_BY_KEY = {
    get_lead_artist_key(name): name
    for name in ("The Beatles", "Carole King", "Michael Jackson", "Queen", "Zweieck")
}
_NON_SEGMENT_DIRECTORIES = {"chordlab", "keylab", "beat"}


def read(source: CorpusSource, corpus: Corpus) -> None:
    """Add one track per segment file to `corpus`, preferring TUT's labels for the Beatles."""
    paths = _find_segment_files(source.files, source.directory)
    tut_directory = source.directory.parent / TUT_DIRECTORY
    tut_files = _find_segment_files(list(walk_files(tut_directory)), tut_directory)
    tut_paths = {_build_title_key(name): path for name, path in tut_files.items()}
    tut_keys = _match_titles([_build_title_key(name) for name in paths], list(tut_paths))
    signals = pair_by_name(
        paths, {_remove_corpus_prefix(name): path for name, path in source.signals.items()}
    )

    for track_id, path in paths.items():
        with corpus.collect_parse_log(track_id) as log:
            song = parse_published_song(path)
            artist = song.artist or _infer_artist(track_id)
            if artist == "Zweieck":
                corpus.ignored[track_id] = "the paper excludes Zweieck"
                continue
            if artist == "The Beatles" and _build_title_key(track_id) in tut_keys:
                path = tut_paths[tut_keys[_build_title_key(track_id)]]
                song = parse_published_song(path)
            elif artist == "The Beatles":
                log.repairs.append(f"used Isophonics' labels, as {TUT_DIRECTORY} has none")
            if len(song.rows_by_annotator) > 1:
                # The file merges same-named songs of two albums. Its duration is the last one's.
                log.repairs.append("kept the last of two recordings' labels in one file")
                song = replace(song, rows_by_annotator=dict([song.rows_by_annotator.popitem()]))
            annotations = build_song_annotations(path, song, source.taxonomy, log)
            title, signal = parse_title(track_id.rpartition("/")[2]), signals.get(track_id)
            corpus.tracks.append(Track(corpus.name, track_id, artist, title, signal, annotations))


def _find_segment_files(files: list[Path], directory: Path) -> dict[str, Path]:
    """Return the original `.lab` files, and the JAMS files of songs that have none, by track id."""
    lab_paths, jams_paths = {}, {}
    for path in files:
        name = get_relative_stem(path, directory)
        if path.suffix.lower() == ".lab" and _NON_SEGMENT_DIRECTORIES.isdisjoint(name.split("/")):
            lab_paths["/".join(name.split("/")[-3:])] = path
        elif path.suffix.lower() == ".jams":
            jams_paths[_remove_corpus_prefix(name).removeprefix("references/")] = path
    lab_stems = {name.rpartition("/")[2] for name in lab_paths}
    jams_paths = {
        name: path for name, path in jams_paths.items() if name.split("/")[-1] not in lab_stems
    }
    return dict(sorted((lab_paths | jams_paths).items()))


def _remove_corpus_prefix(name: str) -> str:
    return name.replace("Isophonics_", "")


def _infer_artist(track_id: str) -> str:
    directories = track_id.split("/")[:-1]
    artists = (_ARTISTS_BY_KEY.get(get_lead_artist_key(name)) for name in directories)
    return next(filter(None, artists), directories[0] if len(directories) == 2 else "")


def _build_title_key(name: str) -> str:
    title = fold_case_and_accents(parse_title(name.rpartition("/")[2]))
    return "".join(filter(str.isalnum, title))[:36]


def _match_titles(titles: list[str], tut_titles: list[str]) -> dict[str, str]:
    """Map Isophonics titles to TUT titles, allowing for variants such as Lizzy and Lizzie."""
    matches = {title: title for title in set(titles) & set(tut_titles)}
    unmatched = sorted(set(titles) - set(matches))
    for title in sorted(set(tut_titles) - set(matches)):
        matches |= dict.fromkeys(get_close_matches(title, unmatched, 1, 0.88), title)
    return matches
