"""Reader for McGill Billboard (Burgoyne, Wild and Fujinaga, ISMIR 2011)."""

from dataclasses import replace

from data_adapters.common.names import build_song_keys
from data_adapters.corpora.billboard_details import read_details
from data_adapters.corpora.corpus import Corpus, CorpusSource
from data_adapters.files.discovery import index_by_stem
from data_adapters.files.text import read_csv_columns
from data_adapters.labels.corpus_formats import parse_billboard_file
from data_adapters.labels.rows import ParsedSong, build_song_annotations
from data_adapters.track import Track

INDEX_FILE_NAME = "billboard-2.0-index.csv"


def read(source: CorpusSource, corpus: Corpus) -> None:
    """Add one track per song to `corpus`: its first chart entry, preferring those with a signal."""
    paths = {path.parent.name: path for path in source.filter_by_suffix("salami_chords.txt")}
    if not paths:
        return
    index_rows = read_csv_columns(source.directory / INDEX_FILE_NAME, "id", "artist", "title")
    metadata = {row[0].zfill(4): row[1:] for row in index_rows}
    signals = index_by_stem(source.signals)
    ids_by_song_key: dict[str, str] = {}
    for track_id in sorted(paths, key=lambda track_id: (track_id not in signals, track_id)):
        artist, title = metadata.get(track_id, ("", ""))
        song_keys = build_song_keys(artist, title)
        if duplicate_keys := song_keys & ids_by_song_key.keys():
            original_id = ids_by_song_key[min(duplicate_keys)]
            corpus.ignored[f"{track_id} = {original_id}"] = "a second chart entry of a song"
            continue
        with corpus.collect_parse_log(track_id) as log:
            path, signal = paths[track_id], signals.get(track_id)
            song = ParsedSong({"": parse_billboard_file(path)}, is_published=True)
            [annotation] = build_song_annotations(path, song, source.taxonomy, log)
            annotations = (replace(annotation, details=read_details(path)),)
            corpus.tracks.append(Track(corpus.name, track_id, artist, title, signal, annotations))
            ids_by_song_key |= dict.fromkeys(song_keys, track_id)
