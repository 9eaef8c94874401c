import av
import numpy as np
import pytest
import soundfile

from data_adapters.errors import InputError, InputWarning
from data_adapters.files import audio
from data_adapters.files.audio import load_audio, read_duration_s

pytestmark = pytest.mark.filterwarnings("error::data_adapters.errors.InputWarning")


def build_tone(duration_s=3.0, rate_hz=44100, channels=2):
    """Return 1 s of silence, then 440 Hz at half of full scale; shape (samples, channels)."""
    times_s = np.arange(round(duration_s * rate_hz)) / rate_hz
    mono = 0.5 * np.sin(2 * np.pi * 440 * times_s) * (times_s >= 1)
    return np.tile(mono[:, None], channels).astype(np.float32)


def write_tone(path, rate_hz=48000, channels=2, duration_s=3.0, **options):
    samples = build_tone(duration_s, rate_hz, channels)
    codecs = {".m4a": "aac", ".aac": "aac", ".mp4": "aac", ".webm": "libopus", ".opus": "libopus"}
    if path.suffix not in codecs:
        soundfile.write(path, samples, rate_hz, **options)
        return path
    with av.open(str(path), "w", options=options) as container:
        stream = container.add_stream(codecs[path.suffix], rate=rate_hz)
        if path.suffix == ".mp4":
            add_video_stream(container)
        frame = av.AudioFrame.from_ndarray(samples.T.copy(), format="fltp", layout="stereo")
        frame.rate, frame.pts = rate_hz, 0
        container.mux([*stream.encode(frame), *stream.encode(None)])
    return path


def add_video_stream(container):
    video = container.add_stream("mpeg4", rate=1, width=16, height=16)
    for _ in range(5):
        container.mux(video.encode(av.VideoFrame.from_ndarray(np.zeros((16, 16, 3), np.uint8))))
    container.mux(video.encode(None))


def assert_is_tone(samples, rate_hz=16000):
    assert samples.dtype == np.float32
    assert len(samples) / rate_hz == pytest.approx(3, abs=0.05)
    assert np.argmax(np.abs(samples) > 0.25) / rate_hz == pytest.approx(1, abs=0.03)
    one_second = samples[3 * rate_hz // 2 :][:rate_hz]
    assert np.abs(np.fft.rfft(one_second)).argmax() == 440
    assert one_second.std() == pytest.approx(0.5 / np.sqrt(2), rel=0.05)


@pytest.mark.parametrize("suffix", "wav flac mp3 m4a aac ogg opus aiff mp4 webm".split())  # noqa: SIM905
def test_load_audio_in_each_format_returns_same_tone(tmp_path, suffix):
    path = write_tone(tmp_path / f"a: 100%d é.{suffix}")
    assert_is_tone(load_audio(path, 16000))
    assert read_duration_s(path) == pytest.approx(3, abs=0.05)


@pytest.mark.parametrize(
    ("rate_hz", "channels", "subtype"),
    [(8000, 1, "PCM_U8"), (16000, 6, "PCM_16"), (96000, 11, "PCM_24"), (22050, 3, "DOUBLE")],
)
def test_load_audio_with_any_rate_depth_and_channel_count_returns_same_tone(
    tmp_path, rate_hz, channels, subtype
):
    assert_is_tone(
        load_audio(write_tone(tmp_path / "a.wav", rate_hz, channels, subtype=subtype), 16000)
    )


def test_load_audio_with_wrong_suffix_detects_format_from_content(tmp_path):
    assert_is_tone(load_audio(write_tone(tmp_path / "a.flac").rename(tmp_path / "a.mp3"), 16000))


def test_load_audio_with_non_utf8_tag_and_trailing_bytes_returns_tone(tmp_path):
    path = write_tone(tmp_path / "a.mp3")
    path.write_bytes(path.read_bytes() + bytes(300) + b"TAG" + b"Bj\xf6rk".ljust(125, b"\0"))
    assert_is_tone(load_audio(path, 16000))


def test_load_audio_with_streamed_wav_header_returns_all_samples(tmp_path):
    data = bytearray(write_tone(tmp_path / "a.wav").read_bytes())
    data[4:8] = data[40:44] = b"\xff" * 4
    (tmp_path / "a.wav").write_bytes(data)
    assert_is_tone(load_audio(tmp_path / "a.wav", 16000))


def test_load_audio_with_headerless_vbr_mp3_returns_all_samples(tmp_path):
    data = write_tone(tmp_path / "a.mp3", duration_s=20).read_bytes()
    (tmp_path / "a.mp3").write_bytes(data[data.index(data[:2], 100) :])
    assert len(load_audio(tmp_path / "a.mp3", 1000)) == pytest.approx(20_000, abs=100)
    assert read_duration_s(tmp_path / "a.mp3") == pytest.approx(20, abs=0.1)


def test_load_audio_with_rate_change_mid_stream_returns_both_parts(tmp_path):
    parts = [
        write_tone(tmp_path / "a.mp3", *layout).read_bytes() for layout in ((48000, 2), (32000, 1))
    ]
    (tmp_path / "a.mp3").write_bytes(b"".join(parts))
    with pytest.warns(InputWarning, match="header states 3.0 s, but it contains 6.1 s"):
        assert len(load_audio(tmp_path / "a.mp3", 1000)) == pytest.approx(6000, abs=200)


@pytest.mark.parametrize("suffix", "wav flac mp3 m4a ogg opus aiff webm".split())  # noqa: SIM905
def test_load_audio_with_truncated_file_raises(tmp_path, suffix):
    path = write_tone(tmp_path / f"a.{suffix}", duration_s=8)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    with pytest.raises(InputError, match=rf"a\.{suffix}: .*truncated"):
        load_audio(path, 16000)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"<html>Not found</html>" * 100, "not audio"),
        (np.random.default_rng(0).bytes(200_000), "not audio"),
        (b"ffconcat version 1.0\nfile other.wav\n", "not audio"),
        (None, "No such file"),
    ],
    ids=["empty", "html", "noise", "playlist", "missing"],
)
def test_load_audio_with_non_audio_file_raises_with_cause(tmp_path, content, message):
    write_tone(tmp_path / "other.wav")
    if content is not None:
        (tmp_path / "a.mp3").write_bytes(content)
    with pytest.raises(InputError, match=rf"a\.mp3: .*{message}"):
        load_audio(tmp_path / "a.mp3", 16000)


def test_load_audio_without_audio_stream_raises(tmp_path):
    with av.open(str(tmp_path / "a.mp4"), "w") as container:
        add_video_stream(container)
    with pytest.raises(InputError, match="no audio stream"):
        load_audio(tmp_path / "a.mp4", 16000)


def test_load_audio_above_duration_limit_raises_before_decoding(tmp_path, monkeypatch):
    soundfile.write(tmp_path / "a.wav", np.zeros(100 * (audio.MAX_DURATION_S + 1)), 100)
    monkeypatch.delattr(audio, "_join_frames")
    with pytest.raises(InputError, match="limit of 3 hours"):
        load_audio(tmp_path / "a.wav", 16000)


def assert_duration(path, expected_s):
    assert len(load_audio(path, 1000)) / 1000 == pytest.approx(expected_s, abs=0.15)
    assert read_duration_s(path) == pytest.approx(expected_s, abs=0.15)


def write_timed_tones(path, starts_s, has_video):
    """Write a tone of 1 s at each of `starts_s` on the container's timeline, and nothing else."""
    with av.open(str(path), "w") as container:
        stream = container.add_stream("pcm_s16le" if path.suffix == ".mkv" else "aac", rate=48000)
        if has_video:
            add_video_stream(container)
        for start_s in starts_s:
            tone = build_tone(2, 48000)[48000:].T.copy()
            frame = av.AudioFrame.from_ndarray(tone, format="fltp", layout="stereo")
            frame.rate, frame.pts = 48000, round(48000 * start_s)
            container.mux(stream.encode(frame))
        container.mux(stream.encode(None))
    return path


@pytest.mark.parametrize(
    ("name", "starts_s", "has_video", "expected_starts_s"),
    [
        ("a.mkv", [1.5], True, [1.5]),
        ("a.mp4", [1.5], True, [1.5]),
        ("a.mkv", [0.5, 3], True, [0.5, 3]),
        ("a.mkv", [0, 3], False, [0, 3]),
        ("a.mkv", [20], False, [0]),
    ],
)
def test_load_audio_with_late_start_or_gap_follows_container_timeline(
    tmp_path, name, starts_s, has_video, expected_starts_s
):
    path = write_timed_tones(tmp_path / name, starts_s, has_video)
    loud_s = np.flatnonzero(np.abs(load_audio(path, 8000)) > 0.25) / 8000
    assert loud_s[np.diff(loud_s, prepend=-1) > 0.1] == pytest.approx(expected_starts_s, abs=0.03)
    assert_duration(path, expected_starts_s[-1] + 1)


def test_load_audio_with_gap_above_duration_limit_raises(tmp_path):
    with pytest.raises(InputError, match="limit of 3 hours"):
        load_audio(write_timed_tones(tmp_path / "a.mkv", [0, 1e7], True), 16000)


@pytest.mark.parametrize(("suffix", "subtype"), [("ogg", "VORBIS"), ("wav", "PCM_24")])
def test_load_audio_with_concatenated_files_returns_each_part(tmp_path, suffix, subtype):
    first = write_tone(tmp_path / f"a.{suffix}").read_bytes()
    second = write_tone(tmp_path / f"a.{suffix}", 22050, 1, subtype=subtype).read_bytes()
    (path := tmp_path / f"a, b: c.{suffix}").write_bytes(first + second)
    samples = load_audio(path, 16000)
    assert_is_tone(samples[:48000])
    assert_is_tone(samples[48200:])
    assert_duration(path, 6)


def test_load_audio_with_joined_mp3s_of_unequal_bit_rate_returns_all_samples(tmp_path):
    soundfile.write(path := tmp_path / "a.mp3", np.zeros(8 * 44100), 44100)
    quiet = path.read_bytes()
    soundfile.write(path, np.random.default_rng(0).uniform(-0.5, 0.5, 4 * 44100), 44100)
    path.write_bytes(quiet + path.read_bytes())
    with pytest.warns(InputWarning, match=r"a\.mp3: its header states 8\.\d s"):
        assert_duration(path, 12)


@pytest.mark.parametrize("suffix", ["flac", "mp3"])
def test_load_audio_with_trimmed_file_and_stale_header_warns(tmp_path, suffix):
    path = write_tone(tmp_path / f"a.{suffix}", duration_s=8)
    with av.open(str(path)) as container:
        offset = next(p.pos for p in container.demux() if p.pts * p.time_base >= 5)
    path.write_bytes(path.read_bytes()[:offset])
    with pytest.warns(InputWarning, match=r"header states 8\.0 s, but it contains 5\.\d s"):
        assert_duration(path, 5)


@pytest.mark.parametrize("suffix", ["wav", "w64", "aiff", "caf", "au"])
def test_load_audio_with_understated_pcm_length_returns_all_samples(tmp_path, suffix):
    complete = write_tone(tmp_path / f"a.{suffix}").read_bytes()
    short = write_tone(path := tmp_path / f"a.{suffix}", duration_s=1.5).read_bytes()
    path.write_bytes(short + complete[len(short) :])
    with pytest.warns(InputWarning, match="header states 1.5 s, but it contains 3.0 s"):
        assert_is_tone(load_audio(path, 16000))
        assert_duration(path, 3)


@pytest.mark.parametrize(
    "trailer",
    [b"id3 " + (90_000).to_bytes(4, "little"), b"ID3\x03\0", b"APETAGEX", None],
    ids=["chunk", "id3", "ape", "padding"],
)
def test_load_audio_with_large_trailer_after_wav_data_ignores_it(tmp_path, trailer):
    path = write_tone(tmp_path / "a.wav")
    content = trailer + np.random.default_rng(0).bytes(90_000) if trailer else bytes(90_000)
    path.write_bytes(path.read_bytes() + content)
    assert_is_tone(load_audio(path, 16000))
