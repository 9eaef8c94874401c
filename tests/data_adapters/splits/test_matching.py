from pathlib import Path
from unittest import mock

import av
import numpy as np
import pytest

from data_adapters.splits import matching
from data_adapters.splits.matching import assign_song_ids
from data_adapters.splits.signatures import SIGNATURE_VERSION, compute_signature, find_similar_pairs
from data_adapters.synthetic.songs import render_song
from models.features.extract import compute_features, extract_features
from models.features.spec import SPECS

RECORDED_CODES = {2: [[6317500, 2385341, 8677049], [11910498, 11910410, 11927306]]}


@pytest.mark.parametrize(
    ("first", "second", "is_same_song"),
    [
        (("The Beatles", "Help!"), ("beatles", "HELP"), True),
        (("Flo Rida", "Can\u2019t Stop"), ("Flo Rida feat. X", "Can't Stop (Y remix)"), True),
        (("Earth, Wind & Fire", "Fantasy"), ("earth wind and fire", "fantasy - radio edit"), True),
        (("Ann", "Stay (I Missed You)"), ("ann", "stay i missed you"), True),
        (("Ann", "Stay (I Missed You)"), ("Ann", "Stay"), True),
        (("Ann feat. Bob", "Good Time"), ("Bob with Ann", "Good Time"), True),
        (("Ann", "Freak (Part I)"), ("Ann", "Freak"), True),
        (("Ann", "Freak, Pt. 1"), ("Ann", "Freak, Pt. 2"), False),
        (("Ann", "Lovin' All Nite"), ("Ann", "Loving All Night"), True),
        (("Ann", "Song (Reprise)"), ("Ann", "Song"), False),
        (("Ann", "Hello"), ("Bob", "Hello"), False),
        (("", "01"), ("", "01"), False),
        (("Ann", ""), ("Ann", ""), False),
    ],
)
def test_assign_song_ids_with_artist_and_title_matches_only_variants_of_one_song(
    make_track, first, second, is_same_song
):
    song_ids = assign_song_ids([make_track(1, *first), make_track(2, *second)])
    assert (song_ids["mine/1"] == song_ids["mine/2"]) == is_same_song


def test_assign_song_ids_with_chained_keys_matches_transitively(make_track):
    tracks = [
        make_track(0, published_ids=("rwc:P001",)),
        make_track(1, "Ann", "Song"),
        make_track(2),
        make_track(3, signal=Path("a.wav"), published_ids=("rwc:P001",)),
        make_track(4, "Ann", "Song", signal=Path("a.wav")),
    ]
    assert list(assign_song_ids(tracks).values()) == [0, 0, 1, 0, 0]


@pytest.mark.parametrize("kind", SPECS)
def test_assign_song_ids_with_quieter_delayed_mp3_matches_only_its_original(
    make_track, tmp_path, kind
):
    spec = SPECS[kind]
    songs = [render_song(seed)[0][: 40 * 16000] for seed in range(3)] + [np.zeros(640_000)] * 2
    with av.open(str(tmp_path / "copy.mp3"), "w") as file:
        stream = file.add_stream("mp3", rate=22050, layout="mono")
        frame = av.AudioFrame.from_ndarray(np.pad(0.3 * songs[1], 600)[None], "flt", "mono")
        frame.sample_rate = 16000
        file.mux(stream.encode(frame) + stream.encode(None))
    features = [compute_features(samples, 16000, spec) for samples in songs]
    features.append(extract_features(tmp_path / "copy.mp3", spec))
    signatures = {
        f"mine/{index}": compute_signature(item.frames, spec.hop_s)
        for index, item in enumerate(features)
    }
    song_ids = assign_song_ids([make_track(index) for index in range(6)], signatures)
    assert list(song_ids.values()) == [0, 1, 2, 3, 4, 1]


def sample_frames(seed, bin_count=24, frame_count=1000):
    """Return 200 s of random notes of 0.6 s, at a hop of 0.2 s."""
    notes = np.random.default_rng(seed).random((frame_count // 3 + 1, bin_count)) ** 4
    return notes.repeat(3, axis=0)[:frame_count].astype(np.float16)


@pytest.mark.parametrize(("bin_count", "shift"), [(12, 0), (24, 0), (80, 0), (513, 0), (1024, 0.3)])
def test_find_similar_pairs_with_lead_in_or_cuts_matches_only_the_original(bin_count, shift):
    songs = [sample_frames(seed, bin_count) - shift for seed in range(6)]
    copies = [
        np.pad(songs[0], ((16, 0), (0, 0))),
        np.concatenate([sample_frames(9, bin_count, 101), songs[1]]),
        songs[2][401:551],
        np.concatenate([songs[3][:201], songs[3][503:700]]),
    ]
    signatures = [compute_signature(frames, 0.2) for frames in songs + copies]
    assert find_similar_pairs(signatures) == [(0, 6), (1, 7), (2, 8), (3, 9)]


def test_find_similar_pairs_with_short_silent_or_constant_input_matches_only_equal_clips():
    song = sample_frames(0)
    inputs = [song[:40], song[:40] / 2, song, song[:0], song[:1], song[:1]]
    inputs += [np.zeros_like(song)] * 2 + [np.tile(song[0], (500, 1))] * 2
    assert find_similar_pairs([compute_signature(frames, 0.2) for frames in inputs]) == [(0, 1)]


def test_assign_song_ids_with_many_copies_of_a_loop_connects_all(make_track):
    loop = np.tile(sample_frames(0, frame_count=50), (20, 1))
    signatures = {f"mine/{i}": compute_signature(loop[7 * i :], 0.2) for i in range(12)}
    assert set(assign_song_ids(list(map(make_track, range(12))), signatures).values()) == {0}


def test_assign_song_ids_with_excerpts_searches_each_file_once(make_track):
    song, other = sample_frames(0), sample_frames(1)
    frames_by_name = {"song": song, "other": other, "copy": song[30:]}
    names = ["song", "other", "copy"] * 4
    tracks = [make_track(index, signal=Path(name)) for index, name in enumerate(names)]
    signatures = {t.key: compute_signature(frames_by_name[t.signal.name], 0.2) for t in tracks}
    with mock.patch.object(matching, "find_similar_pairs", wraps=find_similar_pairs) as search:
        assert list(assign_song_ids(tracks, signatures).values()) == [0, 1, 0] * 4
    assert len(search.call_args.args[0]) == 3


def test_find_similar_pairs_with_other_version_matches_nothing():
    current = compute_signature(sample_frames(0), 0.2)
    stale = np.concatenate([[200.0], current[1:]])  # version 1 started with the duration
    assert find_similar_pairs([current, stale, stale, current]) == [(0, 3)]


def test_compute_signature_for_fixed_input_equals_recorded_codes():
    signatures = [compute_signature(sample_frames(0, width), 0.2) for width in (24, 513)]
    assert [[int(item[0]), *item[100:103].tolist()] for item in signatures] == [
        [-SIGNATURE_VERSION, *codes] for codes in RECORDED_CODES[SIGNATURE_VERSION]
    ], "caches and model files store signatures, so increment SIGNATURE_VERSION"
