"""Reader for the Harmonix Set (Nieto et al., ISMIR 2019)."""

from data_adapters.corpora.corpus import Corpus, CorpusSource
from data_adapters.files.discovery import index_by_stem
from data_adapters.files.text import read_csv_columns
from data_adapters.labels.reading import parse_published_song
from data_adapters.labels.rows import build_song_annotations
from data_adapters.labels.times import parse_time
from data_adapters.track import Track


def read(source: CorpusSource, corpus: Corpus) -> None:
    """Add one track per file in `segments/` to `corpus`, with its published duration."""
    paths = [path for path in source.filter_by_suffix(".txt") if path.parent.name == "segments"]
    if not paths:
        return
    index_path = paths[0].parents[1] / "metadata.csv"
    index_rows = read_csv_columns(index_path, "File", "Artist", "Title", "Duration")
    metadata = {row[0]: row[1:] for row in index_rows}
    signals = index_by_stem(source.signals)
    for track_id, path in {path.stem: path for path in paths}.items():
        artist, title, duration_text = metadata.get(track_id, ("", "", ""))
        if duration_s := parse_time(duration_text):
            corpus.published_durations_s[track_id] = duration_s
        with corpus.collect_parse_log(track_id) as log:
            song = parse_published_song(path)
            annotations = build_song_annotations(path, song, source.taxonomy, log, duration_s)
            signal = signals.get(track_id.lower())
            corpus.tracks.append(Track(corpus.name, track_id, artist, title, signal, annotations))
