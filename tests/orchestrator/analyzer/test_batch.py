import csv
import json
import os
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest
import soundfile

from orchestrator.analyzer import executors, output_directory


@pytest.fixture(autouse=True)
def single_core(monkeypatch):
    monkeypatch.setattr(os, "process_cpu_count", lambda: 1)


def read_durations(directory="out"):
    """Map each JSON result to its duration, by which the tests identify songs."""
    paths = Path(directory).rglob("*.json")
    return {str(p.relative_to(directory)): json.loads(p.read_text())["duration"] for p in paths}


def read_summary(path="out/summary.csv"):
    return list(csv.DictReader(Path(path).read_text("utf-8-sig").splitlines()))


def count_outcomes(result):
    report = json.loads(result.stdout)
    return tuple(len(report[key]) for key in ("analysed", "skipped", "failed"))


@pytest.fixture
def mixed_inputs(tmp_path, write_song):
    for duration_s, name in enumerate(
        ["a/song.wav", "b/song.wav", "b/song.FLAC", "=1+1.v2.mp3"], 1
    ):
        write_song(tmp_path / "music" / name, duration_s)
    content = write_song(tmp_path / "music/cut.mp3", 9).read_bytes()
    (tmp_path / "music/cut.mp3").write_bytes(content[: len(content) // 2])
    (tmp_path / "music/empty.wav").touch()
    for name in ("text.flac", "._song.wav", "cover.jpg", "labels.csv"):
        (tmp_path / "music" / name).write_text("0,1,verse\n")
    np.savetxt(tmp_path / "music/chroma.csv", np.c_[np.arange(9) / 10, np.ones((9, 24))], "%g", ",")


def assert_mixed_results(result):
    durations = read_durations()
    assert durations.pop("chroma.json") == pytest.approx(0.87, abs=0.01)
    assert durations == {
        "a/song.json": 1,
        "b/song.wav.json": 2,
        "b/song.FLAC.json": 3,
        "=1+1.v2.json": 4,
    }
    errors = [line for line in result.stderr.splitlines() if line.startswith("error")]
    causes = [
        "music/cut.mp3: is truncated",
        "music/empty.wav: is empty",
        "music/text.flac: contains",
    ]
    assert [line[7:][: len(cause)] for line, cause in zip(errors, causes, strict=True)] == causes
    assert result.returncode == 1
    assert [bool(row["error"]) for row in read_summary()] == [False] * 5 + [True] * 3
    assert read_summary()[0]["result"] == "'=1+1.v2.json"


@pytest.mark.parametrize("jobs", [[], ["--jobs", "2"]])
def test_batch_with_bad_files_and_equal_names_writes_other_songs(mixed_inputs, run_analyze, jobs):
    assert_mixed_results(run_analyze("music", "--out", "out", *jobs))
    second_result = run_analyze("music", "--out", "out", "--json")
    assert count_outcomes(second_result) == (0, 5, 3)
    assert_mixed_results(second_result)


@pytest.mark.cluster
def test_batch_on_ray_without_shared_files_writes_results(
    mixed_inputs, write_untrained_model, tmp_path, monkeypatch
):
    # The paths are relative, and Ray's workers have another working directory.
    monkeypatch.chdir(tmp_path)
    Path("model").write_bytes(write_untrained_model().read_bytes())
    Path("models").mkdir()
    Path("models/__init__.py").write_text("raise SystemExit('the wrong models')")
    musfa = Path(sys.executable).with_name("musfa")
    argv = [musfa, "analyze", "music", "--out", "out", "--model", "model", "--address", "local"]
    assert_mixed_results(subprocess.run(argv, capture_output=True, text=True, timeout=300))


def test_batch_with_one_song_does_not_import_ray(tmp_path, write_song, run_analyze, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert (
        run_analyze(write_song(tmp_path / "a.wav", 1), "--out=out", "--address=local").returncode
        == 0
    )
    assert read_durations() == {"a.json": 1}
    assert not Path("out/summary.csv").exists()


def run_script(tmp_path, script, *arguments):
    """Run a script that wraps the command, in a new process and so with a new fork server."""
    path = tmp_path / "scripts/main.py"
    path.parent.mkdir()
    path.write_text(textwrap.dedent(script))
    return subprocess.run(
        [sys.executable, path, "analyze", *arguments],
        cwd=tmp_path,
        capture_output=True,
        text=True,
        timeout=300,
    )


def test_pool_with_crashing_worker_fails_only_that_song(
    tmp_path, write_song, write_untrained_model
):
    script = """
        import os
        from orchestrator.analyzer import executors
        from orchestrator.cli.main import main

        def crash_on_b_and_c(task, device, run_task=executors.run_task):
            outcome = run_task(task, device)
            return os.kill(os.getpid(), 9) if task.path.stem in "bc" else outcome

        executors.run_task = crash_on_b_and_c  # also in the workers, which import this file
        if __name__ == "__main__":
            main()
    """
    for name in "abcde":
        write_song(tmp_path / f"music/{name}.wav", 1)
    options = "--out=out", "--jobs=2", "--json", "--model", write_untrained_model()
    report = json.loads(run_script(tmp_path, script, "music", *options).stdout)
    crashed = "music/b.wav", "music/c.wav"
    assert report["failed"] == {path: executors.CRASHED.format(path) for path in crashed}
    assert read_durations(tmp_path / "out") == {"a.json": 1, "d.json": 1, "e.json": 1}


@pytest.mark.skipif(executors.START_METHOD != "forkserver", reason="needs the fork server")
def test_pool_beside_user_models_package_imports_torch_only_in_fork_server(tmp_path, write_song):
    script = """
        import sys

        if __name__ == "__main__":
            sys.modules["torch"] = None  # makes importing it an error
            from orchestrator.cli.main import main
            main()
        else:
            assert "torch" in sys.modules, "the worker did not inherit torch"
            # The fork server ignores an ImportError, such as for a renamed module.
            assert "orchestrator.analyzer.preload" in sys.modules
    """
    (tmp_path / "models").mkdir()
    (tmp_path / "models/__init__.py").write_text("raise SystemExit('the wrong models')")
    for name in "ab":
        write_song(tmp_path / f"music/{name}.wav", 1)
    result = run_script(tmp_path, script, "music", "--out=out", "--jobs=2")
    assert result.returncode == 0, result.stderr
    assert read_durations(tmp_path / "out") == {"a.json": 1, "b.json": 1}


def test_batch_with_equal_names_across_calls_keeps_all_results(tmp_path, write_song, run_analyze):
    for duration_s, directory in enumerate("abcd", 1):
        write_song(tmp_path / directory / "song.wav", duration_s)
    run_analyze("a/song.wav", "b", "a/../a/song.wav", "--out=out")
    run_analyze("c", "--out=out")
    run_analyze("d", "--out=out")
    expected = {"a/song.json": 1, "b/song.json": 2, "song.json": 3, "song.wav.json": 4}
    assert read_durations() == expected
    assert count_outcomes(run_analyze("d", "c", "b", "a", "--out=out", "--json")) == (0, 4, 0)
    assert len(read_summary()) == 4


def test_batch_with_case_clash_or_undecodable_name_writes_distinct_files(
    tmp_path, write_song, run_analyze
):
    for duration_s, name in enumerate(["Song.wav", "song.wav", os.fsdecode(b"Bj\xf6rk.wav")], 1):
        write_song(tmp_path / "music/new.wav", duration_s).rename(tmp_path / "music" / name)
    assert run_analyze("music", "--out=out", "--html").returncode == 0
    assert sorted(read_durations().values()) == [1, 2, 3]
    assert len({name.lower() for name in read_durations()}) == len(read_summary()) == 3


def test_batch_on_rerun_analyzes_only_changed_songs(
    tmp_path, write_song, run_analyze, write_untrained_model
):
    def run_and_count(*options, directory="music"):
        return count_outcomes(run_analyze(directory, "--out=out", "--json", *options))[:2]

    for name in "abc":
        write_song(tmp_path / f"music/{name}.wav", 1)
    assert [run_and_count(), run_and_count()] == [(3, 0), (0, 3)]
    write_song(tmp_path / "music/a.wav", 2)
    Path("out/b.json").unlink()
    assert run_and_count() == (2, 1)
    assert read_durations() == {"a.json": 2, "b.json": 1, "c.json": 1}
    Path("music").rename("moved")
    assert run_and_count(directory="moved") == (0, 3)
    assert run_and_count("--format=lab", directory="moved") == (3, 0)
    assert run_and_count("--model", write_untrained_model(seed=1), directory="moved") == (3, 0)
    assert len(read_durations()) == 3


def test_batch_with_user_files_does_not_replace_them(tmp_path, write_song, run_analyze):
    def rewrite_and_analyze(duration_s):
        for name in ("own", "edited", "linked", "summary"):
            write_song(tmp_path / f"{name}.wav", duration_s)
        assert run_analyze(".", "--out=.", "--format=lab", "--format=csv").returncode == 0

    user_files = ["own.lab", "own.musfa.lab", "summary.csv"]
    for name in user_files:
        Path(name).write_text("user content")
    Path("linked.lab").symlink_to("elsewhere")
    rewrite_and_analyze(1)
    Path("edited.lab").write_text("user content")
    rewrite_and_analyze(2)
    assert {Path(name).read_text() for name in [*user_files, "edited.lab"]} == {"user content"}
    assert Path("linked.lab").is_symlink() and not Path("elsewhere").exists()
    for name in ("own.musfa2.lab", "edited.musfa.lab", "linked.musfa.lab", "summary.lab"):
        assert Path(name).read_text().split()[1] == "2.0"
    assert read_summary("summary.musfa.csv")[0]["end_s"] == "2.0"
    assert len(read_summary("summary.musfa2.csv")) == 4


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("nowhere.mp3 --out out", "nowhere.mp3: no such file"),
        ("bare --out out", "bare: holds no recordings"),
        ("a.wav --plot", "Add --out DIR"),
        ("a.wav --out a.wav", "a.wav: is a file"),
        ("a.wav --out out --model a.wav", "a.wav is not a musfa model"),
        ("a.wav --out out --model none", "none: no such model file"),
        ("a.wav b.wav --out out --jobs 2 --model a.wav", "a.wav is not a musfa model"),
        ("a.wav --device gpu", "device 'gpu' is unknown"),
        ("a.wav --device cuda:-1", "device 'cuda:-1' is unknown"),
        ("a.wav --device cuda:999", "device 'cuda:999' is unavailable"),
        ("a.wav --out out --device cuda:999", "device 'cuda:999' is unavailable"),
        ("a.wav b.wav --out out --jobs 2 --device cuda:999", "device 'cuda:999' is unavailable"),
        ("a.wav --out out --device cuda --address local", "--address runs on CPUs only"),
    ],
)
def test_analyze_command_with_invalid_argument_prints_one_error(
    tmp_path, write_song, run_analyze, arguments, message
):
    write_song(tmp_path / "a.wav", 1)
    write_song(tmp_path / "b.wav", 1)
    Path("bare").mkdir()
    result = run_analyze(*arguments.split())
    assert result.returncode == 1
    assert message in result.stderr and "\n" not in result.stderr


def test_batch_with_uncommon_extensions_analyzes_or_names_each_file(
    tmp_path, write_song, run_analyze
):
    for duration_s, name in enumerate(["a.w64", "b.m4b", "c.unknown", "d"], 1):
        write_song(tmp_path / "music/new.w64", duration_s).rename(tmp_path / "music" / name)
    for name in ("notes.mid", "cover.jpg"):
        (tmp_path / "music" / name).write_bytes(b"MThd" + bytes(99))
    result = run_analyze("music", "--out=out")
    assert read_durations() == {"a.json": 1, "b.json": 2, "c.json": 3, "d.json": 4}
    assert "no audio can be decoded from them: notes.mid\n" in result.stderr


def test_analyze_command_with_understated_header_prints_warning(tmp_path, run_analyze):
    soundfile.write(tmp_path / "a.wav", np.zeros(8000), 8000)
    with (tmp_path / "a.wav").open("ab") as file:
        file.write(b"\x01\x00" * 16000)
    message = "a.wav: its header states 1.0 s, but it contains 3.0 s"
    assert f"warning: {message}" in run_analyze("a.wav").stderr
    result = run_analyze("a.wav", "--out=out", "--json")
    assert (result.returncode, read_durations()) == (0, {"a.json": 3})
    assert f"warning: {message}" in result.stderr
    assert message in json.loads(result.stdout)["warnings"]["a.wav"][0]


def test_summary_after_retry_on_full_disk_names_main_result(
    tmp_path, write_song, run_analyze, monkeypatch
):
    def fail_on_html(path, content, write=output_directory.write_atomically, **options):
        if path.suffix == ".html":
            raise OSError(28, "No space left on device")
        write(path, content, **options)

    write_song(tmp_path / "music/Björk.wav", 1)
    with monkeypatch.context() as patch:
        patch.setattr(output_directory, "write_atomically", fail_on_html)
        assert run_analyze("music", "--out=out", "--html").returncode == 1
    assert run_analyze("music", "--out=out", "--html").returncode == 0
    assert [row["result"] for row in read_summary()] == ["Björk.json"]
    assert Path("out/summary.csv").read_bytes().startswith(b"\xef\xbb\xbffile,")
