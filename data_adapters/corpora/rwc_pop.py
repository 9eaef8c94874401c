"""Reader for RWC Popular Music (Goto et al., ISMIR 2002) with AIST's labels (Goto, ISMIR 2006)."""

import re

from data_adapters.corpora.corpus import Corpus, CorpusSource
from data_adapters.files.discovery import index_by_stem
from data_adapters.files.text import read_csv_columns
from data_adapters.labels.corpus_formats import parse_rwc_file
from data_adapters.labels.rows import ParsedSong, build_song_annotations
from data_adapters.track import Track

_LABEL_FILE_NAME = re.compile(r"RM-P(\d{3,})\.CHORUS\.TXT", re.IGNORECASE)


def read(source: CorpusSource, corpus: Corpus) -> None:
    """Add one track per `RM-P*.CHORUS.TXT` file to `corpus`."""
    paths = {
        match[1]: path for path in source.files if (match := _LABEL_FILE_NAME.fullmatch(path.name))
    }
    metadata = {}
    if (index_path := source.directory / "metadata.csv").exists():
        columns = "CollID", "PieceNo", "Artist", "Title"
        index_rows = read_csv_columns(index_path, *columns, delimiter=";")
        metadata = {row[1].zfill(3): row[2:] for row in index_rows if row[0] == "P"}
    signals = index_by_stem(source.signals)
    for piece_number, path in sorted(paths.items()):
        track_id = f"RM-P{piece_number}"
        with corpus.collect_parse_log(track_id) as log:
            song = ParsedSong({"": parse_rwc_file(path)}, is_published=True)
            annotations = build_song_annotations(path, song, source.taxonomy, log)
            signal = signals.get(f"rm-p{piece_number}") or signals.get(f"rwc_p{piece_number}")
            artist, title = metadata.get(piece_number, ("", ""))
            ids = (f"rwc:P{piece_number}",)
            corpus.tracks.append(
                Track(corpus.name, track_id, artist, title, signal, annotations, published_ids=ids)
            )
