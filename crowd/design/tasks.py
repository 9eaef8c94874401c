"""Division of songs into clips, and assignment of the clips to tasks."""

import json
import math
import random
from collections import Counter
from collections.abc import Sequence
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

import pandas as pd

from crowd.records import CLIP_COLUMNS, CLIP_DURATION_S, CLIP_HOP_S, Song, StudyData
from data_adapters.errors import InputError

CLIPS_PER_TASK = 9  # maximum, excluding the hidden clip
EDGE_MARGIN_S = 2.0  # a change closer than this to a clip's edge is not audible
MAX_HIDDEN_SONGS = 3
_GOLDEN_RATIO_STEP = (math.sqrt(5) - 1) / 2


class _Candidate(NamedTuple):
    """A possible hidden clip around one boundary."""

    boundary_s: float  # from the song's start
    start_s: float
    expected_s: list[float]  # all boundaries in the clip, from the clip's start


def compute_clip_starts(duration_s: float) -> list[float]:
    """Return the start times in seconds of the clips of a song that lasts `duration_s`.

    The last clip is aligned with the song's end, so that all clips are as long as a hidden clip.
    """
    last_start_s = math.floor((duration_s - CLIP_DURATION_S) * 100) / 100
    starts_s = [CLIP_HOP_S * index for index in range(int(last_start_s // CLIP_HOP_S) + 1)]
    return [*starts_s, last_start_s] if last_start_s - starts_s[-1] >= EDGE_MARGIN_S else starts_s


def design_tasks(
    songs: Sequence[Song], hidden_titles: Sequence[str] = (), seed: int = 0
) -> StudyData:
    """Assign each clip to exactly one task, and add a distinct hidden clip to each task.

    Args:
        songs: Songs with durations. Those shorter than one clip are skipped.
        hidden_titles: Songs that supply the hidden clips. Selected automatically if empty.
        seed: Seed for the order of songs and clips, and for the hidden clips' offsets.

    Returns:
        A plan: songs and clips, without listeners or answers.

    Raises:
        InputError: No song remains to be studied, or there are too few labelled boundaries.
    """
    rng = random.Random(seed)
    short_titles = [song.title for song in songs if (song.duration_s or 0) < CLIP_DURATION_S]
    songs = _select_hidden_songs(
        [song for song in songs if song.title not in short_titles], hidden_titles
    )
    studied_songs = [song for song in songs if not song.hidden]
    if not studied_songs:
        raise InputError(
            "no song remains to be studied. Provide at least two songs of 20 s or more: one with "
            "labels for the hidden clips, and one to study."
        )
    rng.shuffle(studied_songs)
    studied_songs.sort(key=attrgetter("batch"))
    rows: list[tuple] = []
    task_batches: list[str] = []
    for batch, batch_songs in groupby(studied_songs, attrgetter("batch")):
        clips = [
            (song.title, start_s)
            for song in batch_songs
            for start_s in compute_clip_starts(song.duration_s or 0)
        ]
        # At most 3 consecutive clips overlap, so round-robin over 3 or more tasks separates them.
        task_count = max(math.ceil(len(clips) / CLIPS_PER_TASK), min(3, len(clips)))
        rows += [
            (*clip, batch, len(task_batches) + index % task_count, None)
            for index, clip in enumerate(clips)
        ]
        task_batches += [batch] * task_count
    hidden_songs = [song for song in songs if song.hidden]
    hidden_clips = _select_hidden_clips(hidden_songs, len(task_batches), rng)
    for task, ((title, start_s), expected_s) in enumerate(hidden_clips.items()):
        rows.append((title, start_s, task_batches[task], task, json.dumps(expected_s)))
    rng.shuffle(rows)  # clip ids must not reveal which clips are hidden
    clip_table = pd.DataFrame(
        [
            (title, start_s, round(start_s + CLIP_DURATION_S, 2), *values)
            for title, start_s, *values in rows
        ],
        columns=CLIP_COLUMNS,
    )
    skipped = [f"{title}: shorter than one clip" for title in short_titles]
    return StudyData(songs, clip_table, skipped=skipped)


def _select_hidden_songs(songs: list[Song], titles: Sequence[str]) -> list[Song]:
    """Return `songs` with `hidden` set on those in `titles`.

    If `titles` is empty, select a fifth of the songs, at most `MAX_HIDDEN_SONGS`: those with the
    most candidate clips that contain exactly one boundary.
    """
    isolated_counts = {
        song.title: sum(len(candidate.expected_s) == 1 for candidate in candidates)
        for song in songs
        if (candidates := _find_candidates(song, CLIP_DURATION_S / 2))
    }
    for title in titles:
        if title not in isolated_counts:
            raise InputError(
                f"--hidden {title!r}: no song with that title has a labelled boundary at least "
                f"10 s from both ends. Choose from: "
                f"{', '.join(list(isolated_counts)[:10]) or 'none'}."
            )
    if songs and not isolated_counts:
        raise InputError(
            "no song has labels for the hidden clips. Put a label file beside one recording, "
            "with the same name (song.lab for song.mp3), or pass --labels."
        )
    count = min(MAX_HIDDEN_SONGS, max(1, len(songs) // 5))
    selected = titles or sorted(isolated_counts, key=lambda title: -isolated_counts[title])[:count]
    return [song.model_copy(update={"hidden": song.title in selected}) for song in songs]


def _find_candidates(song: Song, offset_s: float) -> list[_Candidate]:
    """Return the clips within `song` that have a clear boundary `offset_s` after their start."""
    if not song.experts:
        return []
    reference_s = song.experts[0]
    last_start_s = min(reference_s[-1], song.duration_s or 0) - CLIP_DURATION_S
    candidates = []
    for boundary_s in song.clear_s or reference_s[1:-1]:
        start_s = round(boundary_s - offset_s, 2)
        if reference_s[0] <= start_s <= last_start_s:
            expected_s = [
                round(time_s - start_s, 2)
                for time_s in reference_s
                if 0 < time_s - start_s < CLIP_DURATION_S
            ]
            candidates.append(_Candidate(boundary_s, start_s, expected_s))
    return candidates


def _select_hidden_clips(
    songs: list[Song], count: int, rng: random.Random
) -> dict[tuple[str, float], list[float]]:
    """Return the expected times of `count` distinct hidden clips, keyed by (title, start_s).

    The boundary's offset in the clip follows a golden-ratio sequence, so it is evenly distributed
    over any range of tasks. Clips with fewer boundaries, then less used boundaries, come first.
    """
    clips: dict[tuple[str, float], list[float]] = {}
    use_counts: Counter[tuple[str, float]] = Counter()
    phase = rng.random()
    for _ in range(100 * count):
        phase = (phase + _GOLDEN_RATIO_STEP) % 1
        offset_s = EDGE_MARGIN_S + phase * (CLIP_DURATION_S - 2 * EDGE_MARGIN_S)
        options = [
            (
                len(candidate.expected_s),
                use_counts[song.title, candidate.boundary_s],
                song.title,
                candidate,
            )
            for song in songs
            for candidate in _find_candidates(song, offset_s)
            if (song.title, candidate.start_s) not in clips
        ]
        if options:
            *_, title, best = min(options)
            use_counts[title, best.boundary_s] += 1
            clips[title, best.start_s] = best.expected_s
        if len(clips) == count:
            return clips
    raise InputError(
        f"too few labelled boundaries for {count} hidden clips. Add songs with --hidden."
    )
