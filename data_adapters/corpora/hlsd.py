"""Reader for the HookTheory Lead Sheet Dataset (Yeh et al., 2021)."""

import re
from pathlib import Path

from data_adapters.corpora.corpus import Corpus, CorpusSource
from data_adapters.errors import InputError
from data_adapters.files.discovery import index_by_stem, normalize_unicode
from data_adapters.files.text import read_text
from data_adapters.labels.rows import LabelRow, ParsedSong, build_song_annotations
from data_adapters.labels.taxonomy import HOOKTHEORY_MAPPINGS
from data_adapters.labels.times import parse_time
from data_adapters.track import Track


def read(source: CorpusSource, corpus: Corpus) -> None:
    """Add one excerpt track per `artist/title/label.xml` file to `corpus`."""
    signals = index_by_stem(source.signals)
    for path in source.filter_by_suffix(".xml"):
        artist_slug, title_slug, label = map(normalize_unicode, (*path.parts[-3:-1], path.stem))
        track_id = f"{artist_slug}/{title_slug}/{label}"
        with corpus.collect_parse_log(track_id) as log:
            video_id, start_s, end_s = _parse_section_file(path)
            song = ParsedSong({"": [LabelRow(1, start_s, end_s, label)]}, is_published=True)
            annotations = build_song_annotations(
                path, song, source.taxonomy, log, corpus_mappings=HOOKTHEORY_MAPPINGS
            )
            track = Track(
                corpus.name,
                track_id,
                _decode_slug(artist_slug),
                _decode_slug(title_slug),
                signals.get(video_id.lower()),
                annotations,
                excerpt=True,
                published_ids=(f"youtube:{video_id}",),
            )
            corpus.tracks.append(track)


def _decode_slug(slug: str) -> str:
    return " - ".join(part.replace("-", " ") for part in slug.split("---"))


def _parse_section_file(path: Path) -> tuple[str, float, float]:
    """Return the YouTube id, and the section's start and end in seconds.

    Many files are not well-formed XML, so the elements are found by string search.
    """
    metadata_xml = read_text(path).partition("</meta>")[0]
    if "<!ENTITY" in metadata_xml:
        raise InputError(f"{path}: XML entities are not allowed. Remove the DOCTYPE.")
    video_id = _find_element_text(metadata_xml, "YouTubeID")
    if video_id in ("", "null"):
        raise InputError("references no recording: its YouTubeID is null")
    if metadata_xml.count("<global_start>") > 1:
        tag_pattern = "(?:%20|-)".join(map(re.escape, path.stem.split("-")))
        if not (match := re.search(f"<_{tag_pattern}>", metadata_xml, re.IGNORECASE)):
            raise InputError(f"{path}: contains several sections, and none is named {path.stem}.")
        metadata_xml = metadata_xml[match.end() :]
    times_s = []
    for tag in ("global_start", "active_start", "active_stop"):
        if (time_s := parse_time(_find_element_text(metadata_xml, tag))) is None:
            raise InputError(f"{path}: <{tag}> is missing or is not a time in seconds.")
        times_s.append(time_s)
    offset_s, start_s, end_s = times_s
    return video_id, round(offset_s + start_s, 6), round(offset_s + end_s, 6)


def _find_element_text(xml: str, tag: str) -> str:
    return xml.partition(f"<{tag}>")[2].partition("<")[0].strip()
