import hashlib
import io
import json
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pytest
from typer.testing import CliRunner

from data_adapters.corpora import downloads
from data_adapters.corpora.registry import read_corpus
from data_adapters.errors import InputError
from data_adapters.files.encoding import encode_wav, write_wav
from orchestrator.cli.data import app
from tests.models.features.builders import write_embeddings

RWC_DOWNLOADS = downloads.DOWNLOADS["rwc_pop"]
CHROMA_CSV = "".join(f",{time_s}" + ",1" * 24 + "\n" for time_s in range(31))


def run_data_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_check_with_audio_and_mel_files_reports_every_song(write_file, tmp_path):
    for name, duration_s in ("good", 30), ("short", 12):
        write_wav(tmp_path / f"mine/{name}.wav", np.zeros(16000 * duration_s), 16000)
    write_file("mine/broken.wav", "not audio")
    for name in ("good", "short", "broken", "absent"):
        write_file(f"mine/{name}.lab", "0 0 x\n0 30 Hook")
    write_file("harmonix/dataset/metadata.csv", "File,Title,Artist,Duration\na,x,y,30\nb,x,y,30\n")
    mel_info = {
        "SR": 1000,
        "N_FFT": 200,
        "HOP_LENGTH": 100,
        "N_MELS": 4,
        "MEL_FMIN": 0,
        "MEL_FMAX": None,
    }
    write_file("harmonix/melspecs/info.json", json.dumps(mel_info))
    for name, frame_count in ("a", 301), ("b", 500):
        write_file(f"harmonix/dataset/segments/{name}.txt", "0 intro\n30 end")
        np.save(tmp_path / f"harmonix/melspecs/{name}-mel.npy", np.ones((4, frame_count)))

    output = run_data_command("check", tmp_path, "--json", "--map", "hook=chorus")
    reports = json.loads(output)["datasets"]
    assert {name: (report["annotated"], report["usable"]) for name, report in reports.items()} == {
        "harmonix": (2, 1),
        "mine": (4, 1),
    }
    assert reports["harmonix"]["repeats"] == [["a", "b"]]
    assert reports["mine"]["class_share"]["chorus"] == 1
    text = " ".join(run_data_command("check", tmp_path / "mine").split())
    for expected in (
        "no recording: absent",
        "lasts 12.0 s",
        "broken.wav",
        "'Hook' 4",
        "zero duration",
    ):
        assert expected in text


@pytest.mark.parametrize(("separator", "decimal"), [(",", "."), (";", ","), ("\t", ".")])
def test_check_with_chroma_in_any_dialect_finds_it_usable(write_file, tmp_path, separator, decimal):
    text = "".join(f'"a b",{index / 10}' + ",0.5" * 24 + "\n" for index in range(301))
    write_file("mine/a/bothchroma.csv", text.translate(str.maketrans(",.", separator + decimal)))
    write_file("mine/a.lab", "0 9 intro\n9 20 verse\n20 30 outro")
    report = json.loads(run_data_command("check", tmp_path, "--json"))["datasets"]["mine"]
    assert (report["usable"], report["warnings"]) == (1, {})


def test_check_with_partial_labels_warns_only_of_wrong_header(write_file, tmp_path):
    for name, duration_s in ("a", 30), ("b", 40), ("c", 10):
        write_wav(tmp_path / f"mine/{name}.wav", np.zeros(8000 * duration_s), 8000)
        write_file(f"mine/{name}.lab", "5 12 verse\n14 20 chorus")
    with (tmp_path / "mine/c.wav").open("ab") as file:
        file.write(b"\x01\x00" * 8000 * 10)
    report = json.loads(run_data_command("check", tmp_path, "--json"))["datasets"]["mine"]
    assert report["unlabelled_tails_s"] == {"a": 10, "b": 20}
    assert list(report["warnings"]) == ["c"]
    assert "header states 10.0 s, but it contains 20.0 s" in report["warnings"]["c"]
    assert "recording: 2 songs, by up to 20 s (b)" in run_data_command("check", tmp_path)


@pytest.fixture
def serve_download(tmp_path, monkeypatch):
    """Replace Billboard's downloads with files served from a loopback HTTP server."""
    (server_directory := tmp_path / "site").mkdir()
    handler = partial(SimpleHTTPRequestHandler, directory=server_directory)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(downloads, "DOWNLOADS", {"billboard": []})

        def serve_download(name, content, md5=None):
            (server_directory / name).write_bytes(content)
            url = f"http://127.0.0.1:{server.server_port}/{name}"
            md5 = md5 or hashlib.md5(content).hexdigest()
            downloads.DOWNLOADS["billboard"].append(downloads.Download("billboard", name, url, md5))

        yield serve_download
        server.shutdown()


def build_tar_archive(files):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, text in files.items():
            (member := tarfile.TarInfo(name)).size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def test_fetch_run_twice_keeps_user_corrections(serve_download, tmp_path):
    song_directory, root = "McGill-Billboard/0003", tmp_path / "root"
    serve_download("billboard-2.0-index.csv", b"id,title,artist\n3,Song,Ann\n")
    serve_download(
        "labels.tar.gz",
        build_tar_archive({f"{song_directory}/salami_chords.txt": "0\tA, verse\n30\tend\n"}),
    )
    serve_download(
        "chroma.tar.gz", build_tar_archive({f"{song_directory}/bothchroma.csv": CHROMA_CSV})
    )
    text = run_data_command("fetch", "billboard", "--data", root)
    assert "Licence: CC0" in text and text.count("checksum verified") == 3
    (root / "billboard" / song_directory / "salami_chords.txt").write_text(
        "0\tA, chorus\n30\tend\n"
    )
    run_data_command("fetch", "billboard", "--data", root)
    report = json.loads(run_data_command("check", root, "--json"))["datasets"]["billboard"]
    assert (report["usable"], report["class_share"]["chorus"]) == (1, 1)


@pytest.mark.parametrize(
    ("name", "md5", "message"),
    [("a.txt", "0" * 32, "does not match"), ("../a.txt", None, "unsafe archive")],
)
def test_fetch_with_invalid_archive_leaves_no_files(serve_download, tmp_path, name, md5, message):
    serve_download("labels.tar.gz", build_tar_archive({name: "x"}), md5)
    with pytest.raises(InputError, match=message):
        run_data_command("fetch", "billboard", "--data", tmp_path / "root")
    assert not any(path.is_file() for path in (tmp_path / "root").rglob("*"))


def test_fetch_without_downloads_prints_setup_instructions(serve_download, tmp_path):
    assert "hlsd/audio/<YouTubeID>" in run_data_command("fetch", "hlsd", "--data", tmp_path)


def build_zip_archive(name, content):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(name, content)
    return buffer.getvalue()


def test_fetch_of_rwc_pop_gives_usable_song_with_artist(serve_download, tmp_path):
    labels = "AIST.RWC-MDB-P-2001.CHORUS"
    contents = {
        f"{labels}.zip": build_zip_archive(f"{labels}/RM-P001.CHORUS.TXT", '0\t900\t"intro"'),
        "metadata.csv": b"RWCID;CollID;PieceNo;Title;Artist\nRWC_P001;P;1;Song;Ann\n",
        "RWC-P.zip": build_zip_archive("RWC-P/RWC_P001.wav", encode_wav(np.zeros(72000), 8000)),
    }
    for download in RWC_DOWNLOADS:
        serve_download(download.file_name, contents[download.file_name])
    downloads.DOWNLOADS["rwc_pop"] = [
        download._replace(url=served.url, md5=served.md5)
        for download, served in zip(RWC_DOWNLOADS, downloads.DOWNLOADS["billboard"], strict=True)
    ]
    text = run_data_command("fetch", "rwc_pop", "--data", root := tmp_path / "root")
    assert "labels for 1 songs, and recordings or features for 1" in text
    [track] = read_corpus("rwc_pop", root).tracks
    assert (track.artist, track.signal) == ("Ann", root / "rwc_pop/audio/RWC-P/RWC_P001.wav")


def test_check_with_embeddings_and_no_audio_reports_faults(write_file, tmp_path):
    arrays = {stem: np.ones((750, 4)) for stem in ("a", "b", "c", "album/d")}
    for stem in (*arrays, "nan", "absent"):
        write_file(f"mine/{stem}.lab", "0 30 verse")
    directory = tmp_path / "mine/embeddings/muq"
    write_embeddings(directory, arrays | {"nan": np.full((750, 4), np.nan)})
    for root in (tmp_path, tmp_path / "mine"):
        report = json.loads(run_data_command("check", root, "--json"))["datasets"]["mine"]
        assert (report["usable"], sorted(report["left_out"])) == (4, ["absent", "nan"])
    assert "holds NaN" in report["left_out"]["nan"]

    write_embeddings(directory, {}, frame_rate_hz=50)
    with pytest.raises(InputError, match=r"frame_rate_hz is 50, .* about 25\."):
        run_data_command("check", tmp_path)
