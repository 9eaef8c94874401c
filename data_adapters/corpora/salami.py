"""Reader for the class `popular` of SALAMI (Smith et al., ISMIR 2011)."""

from collections import defaultdict
from pathlib import Path

from data_adapters.corpora.corpus import Corpus, CorpusSource
from data_adapters.files.discovery import index_by_stem
from data_adapters.files.text import read_csv_columns
from data_adapters.labels.reading import parse_published_song
from data_adapters.labels.rows import build_song_annotations
from data_adapters.track import Track

# Added to a track number to obtain the RWC-Pop piece number.
_RWC_OFFSET_BY_DISC = dict(zip("1234567", (0, 16, 32, 48, 64, 80, 90), strict=True))


def read(source: CorpusSource, corpus: Corpus) -> None:
    """Add one track per popular song to `corpus`, with one annotation per function file."""
    label_files = source.filter_by_suffix("_functions.txt")
    if not label_files:
        return
    paths_by_id: dict[str, dict[str, Path]] = defaultdict(dict)
    for path in label_files:
        paths_by_id[path.parents[1].name][path.name] = path
    metadata, published_ids = _read_metadata(label_files[-1].parents[3] / "metadata")

    signals = index_by_stem(source.signals)
    signals |= {
        path.parent.name: path for name, path in source.signals.items() if name.endswith("/audio")
    }
    for track_id in sorted(paths_by_id.keys() & metadata.keys(), key=lambda text: text.zfill(9)):
        with corpus.collect_parse_log(track_id) as log:
            songs = {path: parse_published_song(path) for path in paths_by_id[track_id].values()}
            annotations = tuple(
                build_song_annotations(path, song, source.taxonomy, log)[0]
                for path, song in songs.items()
            )
            artist, title = (text.replace("_", " ") for text in metadata[track_id])
            signal, ids = signals.get(track_id), published_ids.get(track_id, ())
            corpus.tracks.append(
                Track(corpus.name, track_id, artist, title, signal, annotations, published_ids=ids)
            )
    if ignored_count := len(paths_by_id.keys() - metadata.keys()):
        corpus.ignored[f"{ignored_count} songs"] = "not in SALAMI's class `popular`"


def _read_metadata(
    directory: Path,
) -> tuple[dict[str, tuple[str, str]], dict[str, tuple[str, ...]]]:
    """Return the artist and title of each popular song, and the RWC-Pop ids, both by track id."""
    rows = read_csv_columns(directory / "metadata.csv", "SONG_ID", "CLASS", "ARTIST", "SONG_TITLE")
    metadata = {
        track_id: (artist, title)
        for track_id, song_class, artist, title in rows
        if song_class == "popular"
    }
    # For songs taken from other corpora, only these two indexes have the correct names.
    columns = "SONG_ID", "ARTIST", "TITLE"
    isophonics_rows = read_csv_columns(directory / "id_index_isophonics.csv", *columns)
    rwc_rows = read_csv_columns(
        directory / "id_index_rwc.csv", *columns, "GENRE", "CAT_SUFFIX", "TRACK_NUMBER"
    )
    metadata |= {
        row[0]: (row[1], row[2]) for row in isophonics_rows + rwc_rows if row[0] in metadata
    }
    return metadata, {
        track_id: (f"rwc:P{_RWC_OFFSET_BY_DISC[disc] + int(track_number):03}",)
        for track_id, _, _, genre, disc, track_number in rwc_rows
        if genre == "Popular"
    }
