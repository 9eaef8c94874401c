"""Silence around songs, albums and long songs, with the shipped model on synthetic songs."""

import json
from functools import cache

import numpy as np
import pytest
import soundfile

import musfa
from data_adapters.synthetic.instruments import SAMPLE_RATE_HZ as RATE_HZ
from data_adapters.synthetic.songs import render_song
from models.inference.songs import find_songs
from models.networks.whole_song import descriptors
from tests.golden.inputs import write_chroma


@cache
def render_music(seed):
    """Return a song that starts and ends at its full level."""
    return render_song(seed)[0][3 * RATE_HZ : -4 * RATE_HZ].astype(np.float32)


def build_noise(duration_s, level=0.0):
    return np.random.default_rng(0).normal(0, level, round(duration_s * RATE_HZ))


def analyze_parts(*parts, **options):
    return musfa.analyze(np.concatenate(parts), RATE_HZ, **options)


@cache
def analyze_alone(seed):
    return analyze_parts(render_music(seed)).sections


def assert_same_sections(sections, expected, offset_s):
    assert [section.label for section in sections] == [section.label for section in expected]
    times_s = np.array([section[:2] for section in sections]) - offset_s
    np.testing.assert_allclose(times_s, [section[:2] for section in expected], atol=0.05)


@pytest.mark.parametrize("seed", range(3))
def test_analyze_with_song_that_starts_at_once_returns_no_silence(seed):
    assert "silence" not in [section.label for section in analyze_alone(seed)]


@pytest.mark.parametrize(("silence_s", "level"), [(0.3, 0), (10, 0), (0.3, 3e-4), (10, 3e-4)])
def test_analyze_with_silence_around_song_returns_same_sections(silence_s, level):
    silence = build_noise(silence_s, level)
    analysis = analyze_parts(silence, render_music(0), silence)
    first, *music, last = analysis.sections
    assert (first.label, last.label) == ("silence", "silence")
    assert_same_sections(music, analyze_alone(0), silence_s)
    assert analysis.curves.times_s[[0, -1]] == pytest.approx([0, last.end_s], abs=0.2)


@pytest.mark.parametrize(("seeds", "pause_s"), [((0, 0), 2), ((0, 1, 2), 1), ((1, 1), 20)])
def test_analyze_with_album_returns_sections_of_each_song_alone(seeds, pause_s):
    parts = [part for seed in seeds for part in (build_noise(pause_s), render_music(seed))][1:]
    analysis, start_s = analyze_parts(*parts), 0
    for seed, song in zip(seeds, analysis.to_dict()["songs"], strict=True):
        end_s = start_s + len(render_music(seed)) / RATE_HZ
        assert (song["start"], song["end"]) == pytest.approx((start_s, end_s), abs=0.05)
        sections = [s for s in analysis.sections if start_s < (s.start_s + s.end_s) / 2 < end_s]
        assert_same_sections(sections, analyze_alone(seed), start_s)
        start_s = end_s + pause_s
    assert [s.label for s in analysis.sections].count("silence") == len(seeds) - 1


def test_find_songs_with_applause_between_songs_splits_there():
    samples = np.concatenate([render_music(0), build_noise(10, 0.05), render_music(1)])
    first, second = find_songs(samples.astype(np.float32), RATE_HZ)
    assert first.audible.stop == pytest.approx(len(render_music(0)), abs=RATE_HZ)
    assert len(samples) - second.audible.start == pytest.approx(len(render_music(1)), abs=RATE_HZ)


@pytest.mark.parametrize("level", [0, 0.05])
def test_find_songs_with_break_between_repeated_passages_returns_one_song(level):
    song, other = render_music(0), render_music(1)
    parts = song, other, build_noise(5, level), render_music(2), song[20 * RATE_HZ :]
    assert len(find_songs(np.concatenate(parts).astype(np.float32), RATE_HZ)) == 1


def test_analyze_with_long_song_searches_every_lag_only_for_audio(tmp_path, monkeypatch):
    def record_repeats(*arguments, find_repeats=descriptors.find_repeats):
        ranges.append(arguments[2])
        results.append(find_repeats(*arguments))
        return results[-1]

    ranges, results = [], []
    monkeypatch.setattr(descriptors, "find_repeats", record_repeats)
    passage, hop_s = render_music(0)[: 40 * RATE_HZ], 8192 / 44100
    filler = build_noise(140, 0.05) * np.resize(np.repeat([1, 0.1], 4000), 140 * RATE_HZ)
    analyze_parts(passage, filler, passage, filler[::-1])  # 180 s apart in both directions
    row = round(20 / hop_s / 4)
    assert hop_s * (results[0].frames[0, row, 4] - 4 * row) == pytest.approx(180, abs=0.3)

    ranges.clear()
    musfa.analyze(write_chroma(tmp_path / "a.csv", 0))
    assert set(ranges) == {768}


def test_analyze_command_with_no_split_returns_one_song(tmp_path, run_analyze):
    samples = np.concatenate([render_music(0), build_noise(2), render_music(1)])
    soundfile.write(tmp_path / "a.wav", samples, RATE_HZ)
    assert "\nsong 2\n" in run_analyze("a.wav").stdout
    for options, song_count in ([], 2), (["--no-split"], 0):
        run_analyze("a.wav", "--out=out", *options)
        assert len(json.loads((tmp_path / "out/a.json").read_text()).get("songs", [])) == song_count
