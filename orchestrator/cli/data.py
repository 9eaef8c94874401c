"""`musfa data`: check a data root, download corpora into it, and convert label files."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from data_adapters.errors import InputError
from data_adapters.track import Track
from orchestrator.cli import labels

app = typer.Typer(help="Check and download corpora, and convert label files.", no_args_is_help=True)
app.command("convert")(labels.run_convert)


@app.command("check")
def run_check(
    root: Annotated[
        Path, typer.Argument(envvar="MUSFA_DATA", help="A data root, or one corpus directory.")
    ],
    as_json: Annotated[bool, typer.Option("--json", help="Print the report as JSON.")] = False,
    mapping_options: labels.MappingOptions = None,
) -> None:
    """Report the usable songs, the class of each label, all repairs, and all excluded songs."""
    from data_adapters.checks.data_root import check_data_root
    from data_adapters.checks.report_text import format_report
    from data_adapters.labels.taxonomy import normalize_mappings

    mappings = normalize_mappings(labels.parse_mapping_options(mapping_options))
    report = check_data_root(root, read_track_durations, mappings)
    text = json.dumps(report, indent=2) if as_json else format_report(report)
    print(text.encode(errors="backslashreplace").decode())  # file names may not be valid UTF-8
    if report["unreadable"]:
        raise InputError("\n".join(report["unreadable"].values()))


@app.command("fetch")
def run_fetch(
    name: Annotated[str, typer.Argument(help="billboard, harmonix, salami, rwc_pop, ...")],
    root: Annotated[Path, typer.Option("--data", envvar="MUSFA_DATA", help="The data root.")],
) -> None:
    """Download a corpus's public files, and list what must be added manually."""
    from data_adapters.corpora.downloads import download_corpus
    from data_adapters.corpora.registry import CORPORA, read_corpus

    if (entry := CORPORA.get(name := name.lower().replace("-", "_"))) is None:
        raise InputError(f"Unknown corpus {name!r}. Choose from {', '.join(CORPORA)}.")
    print(f"{entry.title}. Licence: {entry.licence}.", flush=True)
    download_corpus(name, root, print)
    tracks = read_corpus(name, root).tracks
    signal_count = sum(track.signal is not None for track in tracks)
    print(
        f"{root / name} has labels for {len(tracks)} songs, and recordings or features for "
        f"{signal_count}."
    )
    if not tracks or signal_count < len(tracks):
        print(f"For the rest: {entry.setup_instructions}")


def read_track_durations(tracks: Sequence[Track]) -> dict[str, float | InputError]:
    """Read the duration of each track's signal file, without decoding audio.

    Returns:
        By track key, the duration in seconds or the error that reading it raised. Tracks without
        a signal file are omitted.

    Raises:
        InputError: The signals are embeddings with a fault that all of them share.
    """
    from data_adapters.common.progress import iterate_with_progress
    from models.features.embeddings import check_embeddings, find_embeddings_directory

    if directory := next(filter(None, map(find_embeddings_directory, tracks)), None):
        return check_embeddings(tracks, directory)
    durations_s: dict[Path, float | InputError] = {}
    paths = dict.fromkeys(track.signal for track in tracks if track.signal)
    for path in iterate_with_progress(paths, "Reading durations") if paths else ():
        try:
            durations_s[path] = _read_signal_duration_s(path)
        except InputError as error:
            durations_s[path] = InputError(*error.args)  # the traceback would retain the decoder
        except (OSError, ValueError, IndexError, EOFError) as error:
            durations_s[path] = InputError(f"{path}: cannot be read ({error}). Copy it again.")
    return {track.key: durations_s[track.signal] for track in tracks if track.signal}


def _read_signal_duration_s(path: Path) -> float:
    import numpy as np

    from data_adapters.files.audio import read_duration_s
    from models.features.published import read_chroma_duration_s, read_mel_spec

    if path.suffix.lower() == ".npy":
        frame_count = np.lib.format.open_memmap(path, mode="r").shape[1]
        return (frame_count - 0.5) * read_mel_spec(path).hop_s
    if path.suffix.lower() == ".csv":
        return read_chroma_duration_s(path)
    return read_duration_s(path)
