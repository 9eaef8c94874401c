"""Data roots, on a disk and on moto's S3."""

import pytest

from models.features.spec import SPECS
from models.versions import VERSIONS
from orchestrator.common.storage import Location
from orchestrator.data.data_root import SYNTHETIC_MARKER_FILE, DataRoot, open_data_root
from orchestrator.data.feature_cache import extract_into_cache
from tests.golden.inputs import write_audio, write_chroma
from tests.orchestrator.common.conftest import list_downloads


def test_open_data_root_on_s3_downloads_only_label_files_of_named_corpora(server, directory):
    downloaded = {SYNTHETIC_MARKER_FILE, "mine/album/song.lab"}
    placeholders = {"mine/album/song.wav", "mine/labels.tar.gz"}
    ignored = {"mine/.downloads/a.csv", "mine/.git/HEAD", ".downloads/a.zip", "mine2/song.lab"}
    for name in downloaded | placeholders | ignored:
        (directory / name).write(b"content")
    with open_data_root(directory, ["mine"]) as root:
        sizes = {
            name: info.size for name, info in Location.parse(root.directory).list_files().items()
        }
        assert root.synthetic
    assert sizes == dict.fromkeys(downloaded, 7) | dict.fromkeys(placeholders, 0)
    assert len(list_downloads(server)) == len(downloaded)


@pytest.mark.parametrize(("name", "is_changed"), [("a.wav", True), ("bothchroma.csv", False)])
def test_cache_keys_with_new_decoding_version_change_only_for_recordings(
    tmp_path, monkeypatch, name, is_changed
):
    path = write_audio(tmp_path / name) if is_changed else write_chroma(tmp_path / name, 0)
    root = DataRoot(Location.parse(tmp_path), tmp_path)

    def compute_keys():
        signals = [root.resolve_signal_file(path)]
        entries = extract_into_cache(signals, SPECS["chroma"], Location.parse(tmp_path / "cache"))
        return signals[0].fingerprint, entries[signals[0].fingerprint].content_hash

    before = compute_keys()
    monkeypatch.setitem(VERSIONS, "audio_decoding", VERSIONS["audio_decoding"] + 1)
    assert [a != b for a, b in zip(before, compute_keys(), strict=True)] == [is_changed] * 2
