import io
import json
import re
import shutil
from base64 import b64decode
from itertools import pairwise

import jams
import matplotlib.image
import mir_eval
import numpy as np
import pytest
import soundfile
from playwright.sync_api import sync_playwright

import musfa
from data_adapters.annotation import CLASSES
from data_adapters.labels.reading import read_annotations
from models.decoding import Curves
from models.inference.analysis import Analysis, Boundary, ScoredSection, format_time
from orchestrator.analyzer.page import render_html
from orchestrator.analyzer.plot import render_png

SECTIONS = (ScoredSection(0, 2.0, "intro", 0.5), ScoredSection(2.0, 2.5, "verse", None))
SECTIONS += (ScoredSection(2.5, 6.0, "chorus", 0.9),)
NAME = "<b>$x^$ {{ 1 }} 歌.wav"


def build_analysis(values):
    boundaries = (Boundary(2.0, 0.7), Boundary(2.5, None))
    return Analysis(NAME, SECTIONS, boundaries, Curves(values, 0, 6 / len(values), 6))


@pytest.mark.parametrize("kind", ["default", "stft", "mel", "chroma"])
@pytest.mark.parametrize("length", [1, 16000, 24 * 16000 + 3, 27 * 16000])
@pytest.mark.parametrize("level", [0, 0.1])
def test_analyze_at_any_length_returns_contiguous_sections(
    write_untrained_model, kind, length, level
):
    samples = level * np.random.default_rng(0).normal(size=length)
    model = None if kind == "default" else write_untrained_model(kind)
    sections = (analysis := musfa.analyze(samples, 16000, model=model)).sections
    assert sections[0].start_s == 0
    assert sections[-1].end_s == pytest.approx(length / 16000, abs=1e-6)
    assert all(a.end_s == b.start_s for a, b in pairwise(sections))
    assert all(a < b and label in CLASSES and 0 <= p <= 1 for a, b, label, p in sections)
    assert [time_s for time_s, _ in analysis.boundaries] == [s.start_s for s in sections[1:]]
    if not level:
        assert [section.label for section in sections] == ["silence"]


def test_analyze_with_any_array_layout_matches_file(tmp_path, write_song, write_untrained_model):
    model, path = write_untrained_model("stft"), write_song(tmp_path / "a.wav")
    expected = musfa.analyze(str(path), model=str(model)).sections
    assert len(expected) > 1
    (floats, rate_hz), (ints, _) = soundfile.read(path), soundfile.read(path, dtype="int16")
    unsigned = (ints.astype(int) + 2**15).astype(np.uint16)
    for samples in (
        floats,
        ints,
        unsigned,
        ints.tolist(),
        np.c_[floats, floats],
        np.array([ints, ints]),
    ):
        assert musfa.analyze(samples, rate_hz, model=model).sections == expected


def test_analyze_with_list_and_loaded_model_matches_single_calls(
    tmp_path, write_song, write_untrained_model
):
    paths = [write_song(tmp_path / f"{seed}.wav", 20 + seed, seed) for seed in range(2)]
    expected = [musfa.analyze(path, model=write_untrained_model()).sections for path in paths]
    model, (samples, rate_hz) = musfa.load_model(write_untrained_model()), soundfile.read(paths[1])
    analyses = musfa.analyze([str(paths[0]), samples], rate_hz, model=model)
    assert [analysis.sections for analysis in analyses] == expected
    assert [analysis.name for analysis in analyses] == ["0.wav", "samples[1]"]
    assert len(musfa.analyze((samples, samples), rate_hz, model=model)) == 2
    assert musfa.analyze([], model=model) == []
    with pytest.raises(musfa.InputError, match="has its own device"):
        musfa.analyze(paths[0], model=model, device="cuda")


def test_analyze_with_stack_of_two_songs_warns(tmp_path, write_song):
    songs = [soundfile.read(write_song(tmp_path / "a.wav", seed=seed))[0] for seed in range(2)]
    with pytest.warns(musfa.InputWarning, match="If they are different songs, pass a list"):
        musfa.analyze(np.stack(songs), 16000)


@pytest.mark.parametrize(
    ("samples", "rate", "cause"),
    [
        (np.zeros((2, 2, 99)), 16000, "For several songs, pass a list"),
        ([np.zeros(99), np.zeros(0)], 16000, r"samples\[1\]: the array is empty"),
        (np.zeros(99), None, "needs sample_rate"),
        (np.zeros(99), 44.1, "not in Hz"),
        (np.zeros((200, 128)), 16000, "not a waveform"),
        (np.zeros(0), 16000, "empty"),
        (np.full(99, np.inf), 16000, "infinity"),
        (np.zeros(11_000_000, np.float32), 1000, "limit of 3 hours"),
    ],
)
def test_analyze_with_invalid_array_raises_input_error(write_untrained_model, samples, rate, cause):
    with pytest.raises(musfa.InputError, match=cause):
        musfa.analyze(samples, rate, model=write_untrained_model())


def test_analyze_command_in_every_format_writes_same_sections(tmp_path, write_song, run_analyze):
    write_song(tmp_path / "a.flac")
    formats = [f"--format={kind}" for kind in ("json", "lab", "jams", "csv")]
    assert run_analyze("a.flac", "--out", "out", *formats).returncode == 0
    document = json.loads((tmp_path / "out/a.json").read_text())
    assert (document["format_version"], document["duration"]) == (1, 30)
    rows = [(s["start"], s["end"], s["label"]) for s in document["sections"]]
    assert len(rows) == len(document["boundaries"]) + 1 > 1
    for kind in ("json", "lab", "jams", "csv"):
        assert list(read_annotations(tmp_path / f"out/a.{kind}")[0].sections) == rows
    assert mir_eval.io.load_labeled_intervals("out/a.lab", "\t")[1] == [row[2] for row in rows]
    assert jams.load("out/a.jams", validate=True).file_metadata.duration == 30
    assert json.loads(run_analyze("a.flac", "--json").stdout) == document
    assert run_analyze("a.flac", "--format", "lab").stdout == (tmp_path / "out/a.lab").read_text()
    table = run_analyze("a.flac").stdout.splitlines()[1:]
    assert [line.split()[:3] for line in table] == [
        [format_time(a), format_time(b), c] for a, b, c in rows
    ]


def test_format_time_near_full_minute_rounds_up():
    assert [format_time(time_s) for time_s in (0, 59.96, 83.5)] == ["0:00.0", "1:00.0", "1:23.5"]


@pytest.mark.parametrize(("shape", "low"), [((1, 8), 0), ((30, 2), 0), ((30, 32), -1)])
def test_render_png_with_any_curves_draws_sections_to_scale(shape, low):
    png = render_png(build_analysis(np.random.default_rng(0).uniform(low, 1, shape)))
    pixels = (255 * matplotlib.image.imread(io.BytesIO(png))[:120, :, :3]).round()
    intro, chorus = ((pixels == rgb).all(2).sum() for rgb in ([240, 228, 66], [230, 159, 0]))
    assert chorus / intro == pytest.approx(3.5 / 2, rel=0.05)


def test_render_html_with_loud_recording_embeds_aligned_unclipped_audio(tmp_path):
    def synthesize_tone(rate_hz):
        return np.sin(2 * np.pi * 440 * np.arange(6 * rate_hz) / rate_hz)

    soundfile.write(path := tmp_path / "a.wav", 2 * synthesize_tone(44100), 44100, "FLOAT")
    page = render_html(build_analysis(np.ones((9, 8))), path)
    mp3 = b64decode(re.search(rb"audio/mpeg;base64,([\w+/=]+)", page)[1])
    samples, rate_hz = soundfile.read(io.BytesIO(mp3))
    assert len(samples) == 6 * rate_hz
    np.testing.assert_allclose(samples[2000:-2000], synthesize_tone(rate_hz)[2000:-2000], atol=0.1)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs Chromium")
def test_html_page_on_section_click_plays_only_that_section(tmp_path, write_song):
    page_file = tmp_path / "a.html"
    page_file.write_bytes(
        render_html(build_analysis(np.ones((9, 8))), write_song(tmp_path / "a.wav", 6))
    )
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        requests = []
        page.on("request", lambda request: requests.append(request.url))
        page.goto(page_file.as_uri())
        assert page.inner_text("h1") == NAME
        page.click("#timeline >> text=verse")
        page.wait_for_function("audio.played.length && audio.paused")
        played_s = page.evaluate("[audio.played.start(0), audio.played.end(0), audio.duration]")
        assert played_s == pytest.approx([2.0, 2.5, 6.0], abs=0.4)
        page.click("tr >> text=intro")
        page.wait_for_selector("tr[aria-current=true] >> text=intro")
        for width in (390, 320):
            page.set_viewport_size({"width": width, "height": 700})
            assert page.evaluate("document.documentElement.scrollWidth") == width
        assert [url for url in requests if not url.startswith("data:")] == [page_file.as_uri()]
