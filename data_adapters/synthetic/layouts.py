"""Writers of label files in each published corpus's directory layout and label vocabulary.

Each writer takes the corpus directory and the songs. It returns the relative name, without
suffix, that each song's recording must have.
"""

import csv
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from data_adapters.annotation import Annotation


class SongEntry(NamedTuple):
    """The metadata and annotation of a synthetic song. `number` counts from 1 in its corpus."""

    number: int
    artist: str
    title: str
    annotation: Annotation


def write_harmonix_labels(directory: Path, songs: Sequence[SongEntry]) -> list[str]:
    """Write Harmonix segment files and metadata, and return the recording names."""
    index_rows = []
    for number, artist, title, annotation in songs:
        name, end_s = f"{number:04}_synthetic", annotation.span.end_s
        spellings = {"inst": "solo" if number % 2 else "inst"}
        lines = [
            f"{start_s} {spellings.get(label, label)}\n"
            for start_s, _, label in annotation.sections
        ]
        _write_text(directory / f"dataset/segments/{name}.txt", "".join(lines) + f"{end_s} end\n")
        index_rows.append((name, title, artist, end_s))
    _write_index(directory / "dataset/metadata.csv", "File Title Artist Duration", index_rows)
    return [row[0] for row in index_rows]


def write_salami_labels(directory: Path, songs: Sequence[SongEntry]) -> list[str]:
    """Write SALAMI function files and metadata, and return the recording names."""
    spellings = {"inst": "Solo", "outro": "Coda"}
    for song in songs:
        lines = [
            f"{start_s}\t{spellings.get(label, label.title())}\n"
            for start_s, _, label in song.annotation.sections
        ]
        text = f"0.0\tSilence\n{''.join(lines)}{song.annotation.span.end_s}\tEnd"
        _write_text(directory / f"annotations/{song.number}/parsed/textfile1_functions.txt", text)
    index_rows = [
        (song.number, song.title, song.artist.replace(" ", "_"), "popular") for song in songs
    ]
    metadata_directory = directory / "metadata"
    _write_index(metadata_directory / "metadata.csv", "SONG_ID SONG_TITLE ARTIST CLASS", index_rows)
    _write_index(metadata_directory / "id_index_isophonics.csv", "SONG_ID ARTIST TITLE", [])
    header = "SONG_ID GENRE CAT_SUFFIX TRACK_NUMBER TITLE ARTIST"
    _write_index(metadata_directory / "id_index_rwc.csv", header, [])
    return [str(song.number) for song in songs]


def write_rwc_pop_labels(directory: Path, songs: Sequence[SongEntry]) -> list[str]:
    """Write AIST chorus files and RWC metadata, and return the recording names."""
    spellings = {"verse": "verse A", "chorus": "chorus A", "bridge": "bridge A"}
    spellings |= {"inst": "nothing", "outro": "ending"}
    for song in songs:
        lines = [
            f'{round(100 * start_s)}\t{round(100 * end_s)}\t"{spellings.get(label, label)}"\n'
            for start_s, end_s, label in song.annotation.sections
        ]
        name = f"AIST.RWC-MDB-P-2001.CHORUS/RM-P{song.number:03}.CHORUS.TXT"
        _write_text(directory / name, "".join(lines))
    index_rows = [("P", song.number, song.title, song.artist) for song in songs]
    _write_index(directory / "metadata.csv", "CollID PieceNo Title Artist", index_rows, ";")
    return [f"RWC_P{song.number:03}" for song in songs]


def write_isophonics_labels(directory: Path, songs: Sequence[SongEntry]) -> list[str]:
    """Write Isophonics `.lab` files, and return the recording names."""
    spellings = {"chorus": "refrain", "inst": "instrumental_solo"}
    names = []
    for number, artist, title, annotation in songs:
        names.append(f"{artist}/Album/{number % 100:02}_-_{title.replace(' ', '_')}")
        lines = [
            f"{start_s}\t{end_s}\t\t{spellings.get(label, label)}\n"
            for start_s, end_s, label in annotation.sections
        ]
        _write_text(directory / f"seglab/{names[-1]}.lab", "".join(lines))
    return names


def write_hlsd_labels(directory: Path, songs: Sequence[SongEntry]) -> list[str]:
    """Write one HLSD XML file per section, and return the recording names.

    The files are named by class, so each song must have at most one section per class.
    """
    for number, artist, title, annotation in songs:
        song_path = f"{artist[0]}/{artist}/{title}".lower().replace(" ", "-")
        for start_s, end_s, label in annotation.sections:
            lead_in_s = min(start_s, 1.5)
            stem = "instrumental" if label == "inst" else label
            _write_text(
                directory / f"datasets/xml/{song_path}/{stem}.xml",
                f"<theorytab><meta><title>{title}</title><YouTubeID>synth{number:06}</YouTubeID>"
                f"<global_start>{start_s - lead_in_s:.2f}</global_start>"
                f"<active_start>{lead_in_s:.2f}</active_start>"
                f"<active_stop>{end_s - start_s + lead_in_s:.2f}</active_stop></meta></theorytab>",
            )
    return [f"synth{song.number:06}" for song in songs]


def _write_text(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")


def _write_index(path: Path, header: str, rows: Iterable[Sequence], delimiter: str = ",") -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file, delimiter=delimiter).writerows([header.split(), *rows])


# A corpus's position in this table is part of its songs' seeds.
LABEL_WRITERS = {
    "harmonix": write_harmonix_labels,
    "salami": write_salami_labels,
    "rwc_pop": write_rwc_pop_labels,
    "isophonics": write_isophonics_labels,
    "hlsd": write_hlsd_labels,
}
