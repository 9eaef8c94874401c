"""Download and extraction of each corpus's publicly available files."""

import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import pooch

from data_adapters.errors import InputError
from data_adapters.files.discovery import walk_files


class Download(NamedTuple):
    """One file to download.

    Attributes:
        directory: The destination, relative to the data root.
        file_name: The local name of the file.
        url: The source.
        md5: The checksum that the publisher or mirdata lists, or None if none is published.
    """

    directory: str
    file_name: str
    url: str
    md5: str | None = None


def _build_dropbox_download(
    directory: str, share_id: str, file_name: str, md5: str | None = None
) -> Download:
    url = f"https://www.dropbox.com/s/{share_id}/{file_name}?dl=1"
    return Download(directory, file_name, url, md5)


def _build_isophonics_download(artist: str, md5: str | None = None) -> Download:
    file_name = f"{artist} Annotations.tar.gz"
    url = f"https://isophonics.net/files/annotations/{file_name.replace(' ', '%20')}"
    return Download("isophonics", file_name, url, md5)


_GITHUB_URL = "https://github.com/{}/archive/refs/heads/{}.zip"
_AIST_ARCHIVE = "AIST.RWC-MDB-P-2001.CHORUS.zip"
_TUT_ARCHIVE = "beatles_sections_TUT.zip"
DOWNLOADS = {
    "billboard": (
        _build_dropbox_download(
            "billboard",
            "o0olz0uwl9z9stb",
            "billboard-2.0-index.csv",
            "c47d304c212725998839cf9bb1a417aa",
        ),
        _build_dropbox_download(
            "billboard",
            "2lvny9ves8kns4o",
            "billboard-2.0-salami_chords.tar.gz",
            "6954a6fad962a111e69c9c80cb87d3a5",
        ),
        _build_dropbox_download(
            "billboard",
            "e9dm23vbawg9dsw",
            "billboard-2.0-chordino.tar.gz",
            "530218e8d7077bbd4b08b45f447f5e8f",
        ),
    ),
    "harmonix": (
        Download("harmonix", "harmonixset.zip", _GITHUB_URL.format("urinieto/harmonixset", "main")),
        _build_dropbox_download("harmonix", "zxnqlx0hxz0lsyc", "Harmonix_melspecs.tgz"),
    ),
    "salami": (
        Download("salami", "salami.zip", _GITHUB_URL.format("DDMAL/salami-data-public", "master")),
    ),
    "rwc_pop": (
        Download(
            "rwc_pop",
            _AIST_ARCHIVE,
            f"https://staff.aist.go.jp/m.goto/RWC-MDB/AIST-Annotation/{_AIST_ARCHIVE}",
            "f76b3a32701fbd9bf78baa608f692a77",
        ),
        Download(
            "rwc_pop",
            "metadata.csv",
            "https://raw.githubusercontent.com/rwc-music/rwc-annotations/main/metadata.csv",
        ),
        Download(
            "rwc_pop/audio",
            "RWC-P.zip",
            "https://zenodo.org/records/18656623/files/RWC-P.zip?download=1",
            "960a11a2d7fb603ad0dae8428f53d4f0",
        ),
    ),
    "isophonics": (
        _build_isophonics_download("The Beatles", "62425c552d37c6bb655a78e4603828cc"),
        _build_isophonics_download("Queen", "fe11217d32bc222ae418425441974046"),
        _build_isophonics_download("Carole King"),
        _build_isophonics_download("Michael Jackson"),
        Download(
            "beatles_tut", _TUT_ARCHIVE, f"https://www.cs.tut.fi/sgn/arg/paulus/{_TUT_ARCHIVE}"
        ),
    ),
}


def download_corpus(name: str, root: Path, log: Callable[[str], None]) -> None:
    """Download and extract the public files of a corpus. Existing files are never overwritten.

    Args:
        name: The corpus. One that has no entry in `DOWNLOADS` has nothing to download.
        root: The data root.
        log: Receives one status message per completed download.

    Raises:
        InputError: At least one download failed. All are attempted first.
    """
    failures = []
    for download in DOWNLOADS.get(name, ()):
        directory = root / download.directory
        try:
            archive_path = _download_archive(download, directory / ".downloads")
            new_file_count = _extract_new_files(archive_path, directory)
        except (OSError, ValueError) as error:
            cause = str(error).splitlines()[0][:300]
            failures.append(f"{download.url} could not be downloaded ({cause}).")
            continue
        verification = "checksum verified"
        if not download.md5:
            verification = f"no checksum is known, sha256 {pooch.file_hash(archive_path)}"
        log(f"{download.file_name}: {verification}; {new_file_count} new files in {directory}")
    if failures:
        raise InputError(
            "\n".join(failures)
            + f"\nRun the command again, or download manually and extract into {root / name}."
        )


def _download_archive(download: Download, cache_directory: Path) -> Path:
    known_hash = download.md5 and f"md5:{download.md5}"
    pooch.get_logger().setLevel("WARNING")
    return Path(
        pooch.retrieve(
            download.url, known_hash, download.file_name, cache_directory, progressbar=True
        )
    )


def _extract_new_files(archive_path: Path, directory: Path) -> int:
    """Extract the files that `directory` lacks, and return their count."""
    new_file_count = 0
    with tempfile.TemporaryDirectory(dir=archive_path.parent) as temporary_name:
        staging_directory = Path(temporary_name)
        try:
            _extract_archive(archive_path, staging_directory)
        except Exception as error:  # each archive format raises its own exception types
            archive_path.unlink()
            raise ValueError(f"corrupt or unsafe archive: {error}") from None
        for path in list(walk_files(staging_directory)):
            # An existing file may contain the user's corrections.
            if not (target := directory / path.relative_to(staging_directory)).exists():
                target.parent.mkdir(parents=True, exist_ok=True)
                path.rename(target)
                new_file_count += 1
    return new_file_count


def _extract_archive(archive_path: Path, directory: Path) -> None:
    if archive_path.suffix == ".csv":
        shutil.copy(archive_path, directory)
    elif archive_path.suffix == ".zip":
        shutil.unpack_archive(archive_path, directory)
    else:
        shutil.unpack_archive(archive_path, directory, filter="data")
