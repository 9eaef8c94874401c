"""Access to a data root through a local directory, also if it is on S3."""

import errno
import tempfile
from collections.abc import Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from data_adapters.errors import InputError
from data_adapters.files.discovery import is_embeddings_file, is_signal_file
from models.features.embeddings import find_info_file
from models.versions import get_version
from orchestrator.common.hashing import compute_digest
from orchestrator.common.retries import FIRST_ACCESS_TIMEOUT_S
from orchestrator.common.s3 import MAX_CONNECTIONS
from orchestrator.common.storage import Location
from orchestrator.common.terminal import print_message
from orchestrator.config.identity import describe_decoding, serialize_non_defaults
from orchestrator.config.schema import Synthetic
from orchestrator.data.feature_cache import SignalFile, describe_read_failure

SYNTHETIC_MARKER_FILE = "SYNTHETIC.txt"
ARCHIVE_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")


@dataclass(frozen=True)
class DataRoot:
    """An open data root.

    Attributes:
        location: The data root as the user gave it.
        directory: The local directory that corpus readers use. For S3 it is a temporary copy,
            in which recordings, embeddings and archives are empty placeholder files.
        remote_metadata: For S3, each object's size and modification time, by relative path.
    """

    location: Location
    directory: Path
    remote_metadata: dict[str, object] = field(default_factory=dict)

    @property
    def synthetic(self) -> bool:
        """Whether the data root is marked as generated."""
        return (self.directory / SYNTHETIC_MARKER_FILE).exists()

    def resolve_signal_file(self, path: Path) -> SignalFile | InputError:
        """Return the location and fingerprint of the recording at `path`, below `directory`.

        Returns:
            The file, or the error that excludes its song if it is a broken symbolic link.

        Raises:
            InputError: Its metadata cannot be read for another reason, which may be transient.
        """
        paths = [path]
        info_path = find_info_file(path) if path.suffix.lower() == ".npy" else None
        if info_path and info_path.is_relative_to(self.directory):
            paths.append(info_path)
        names = [path.relative_to(self.directory).as_posix() for path in paths]
        file, *companion = (self.location / name for name in names)
        try:
            metadata = *map(self._read_metadata, names), *describe_decoding(path)
        except OSError as error:
            if error.errno in (errno.ENOENT, errno.ELOOP):
                return InputError(f"{path}: {error.strerror}")
            raise InputError(describe_read_failure(path, error)) from None
        return SignalFile(file, compute_digest(file.uri, *metadata), *companion)

    def _read_metadata(self, name: str) -> object:
        if self.location.is_remote:
            return self.remote_metadata[name]
        stat_result = (self.directory / name).stat()
        return stat_result.st_size, stat_result.st_mtime_ns, stat_result.st_ctime_ns


@contextmanager
def open_data_root(location: Location, corpora: Collection[str]) -> Iterator[DataRoot]:
    """Open a data root. From S3, download the label files of `corpora` to a temporary directory."""
    if not location.exists(FIRST_ACCESS_TIMEOUT_S):
        raise InputError(
            f"{location} does not exist: set --data to the directory that contains the corpora"
        )
    if not location.is_remote:
        yield DataRoot(location, location.fetch_local_path())
        return
    files = {
        name: info for name, info in location.list_files().items() if _is_corpus_file(name, corpora)
    }
    with tempfile.TemporaryDirectory() as directory, ThreadPoolExecutor(MAX_CONNECTIONS) as pool:

        def download_file(name: str) -> None:
            path = Path(directory, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            is_placeholder = (
                is_signal_file(name)
                or name.lower().endswith(ARCHIVE_SUFFIXES)
                or is_embeddings_file(name.split("/")[1:])
            )
            path.write_bytes(b"" if is_placeholder else (location / name).read())

        list(pool.map(download_file, files))
        metadata: dict[str, object] = {
            name: (info.size, info.mtime_ns) for name, info in files.items()
        }
        yield DataRoot(location, Path(directory), metadata)


def _is_corpus_file(name: str, corpora: Collection[str]) -> bool:
    """Return whether a reader of `corpora` can find the file at the relative path `name`."""
    path = PurePosixPath(name)
    return name == SYNTHETIC_MARKER_FILE or any(
        path.is_relative_to(corpus)
        and not any(part.startswith((".", "__MACOSX")) for part in path.relative_to(corpus).parts)
        for corpus in corpora
    )


def ensure_synthetic_root(synthetic: Synthetic, output_directory: Location) -> Location:
    """Return the synthetic data root in `output_directory`, and generate it if it is missing."""
    version = get_version("synthetic_songs")
    root = (
        output_directory / f"synthetic/{compute_digest(serialize_non_defaults(synthetic), version)}"
    )
    with root.create_lock():
        if not (root / SYNTHETIC_MARKER_FILE).exists():
            from data_adapters.synthetic.demo import write_demo_corpora

            print_message(f"Writing synthetic songs to {root}")
            with tempfile.TemporaryDirectory() as directory:
                write_demo_corpora(Path(directory), synthetic.songs, synthetic.seed)
                for name in Location(directory).list_files():
                    (root / name).write(Path(directory, name).read_bytes())
            (root / SYNTHETIC_MARKER_FILE).write(b"musfa generated these songs and their labels.\n")
    return root
