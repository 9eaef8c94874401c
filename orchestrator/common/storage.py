"""Files and directories on a file system or on S3, with atomic writes."""

import json
import os
import uuid
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from filelock import FileLock
from pyarrow import fs

from data_adapters.errors import InputError
from orchestrator.common import s3
from orchestrator.common.hashing import compute_digest
from orchestrator.common.object_cache import (
    evict_cached_files,
    get_cache_limit_bytes,
    get_scratch_directory,
)
from orchestrator.common.retries import OUTAGE_TIMEOUT_S, call_with_retries

S3_PREFIX = "s3://"
PARTIAL_FILE_SUFFIX = ".partial"


@dataclass(frozen=True)
class Location:
    """A file or directory. `uri` is an absolute path or `s3://BUCKET/KEY`."""

    uri: str

    @classmethod
    def parse(cls, text: str | Path) -> Self:
        """Return the location of an S3 URI or a path, with `~` and relative paths resolved.

        Raises:
            InputError: If `text` is a URI with another scheme.
        """
        if str(text).startswith(S3_PREFIX):
            return cls(str(text).rstrip("/"))
        if "://" in str(text):
            raise InputError(f"{text}: give a directory path or {S3_PREFIX}BUCKET/PREFIX")
        return cls(str(Path(text).expanduser().resolve()))

    def __truediv__(self, name: str) -> Location:
        return Location(f"{self.uri}/{name}")

    def __str__(self) -> str:
        return self.uri

    @property
    def is_remote(self) -> bool:
        """Whether this is on S3."""
        return self.uri.startswith(S3_PREFIX)

    @property
    def _path(self) -> str:
        return self.uri.removeprefix(S3_PREFIX)

    def exists(self, timeout_s: float = OUTAGE_TIMEOUT_S) -> bool:
        """Return whether this exists, retrying transient errors for up to `timeout_s`."""

        def check_path() -> bool:
            if self.is_remote:
                return s3.path_exists(self._path)
            return fs.LocalFileSystem().get_file_info(self._path).type != fs.FileType.NotFound

        return call_with_retries(check_path, timeout_s)

    def list_files(self) -> dict[str, fs.FileInfo]:
        """Return every file below this directory, by relative path."""

        def list_entries() -> list[fs.FileInfo]:
            if self.is_remote:
                with suppress(FileNotFoundError):
                    return s3.list_objects(self._path)
                return []
            selector = fs.FileSelector(self._path, allow_not_found=True, recursive=True)
            return fs.LocalFileSystem().get_file_info(selector)

        entries = call_with_retries(list_entries)
        return {info.path.removeprefix(f"{self._path}/"): info for info in entries if info.is_file}

    def read(self) -> bytes:
        """Return one complete version of the file, also while another process replaces it."""
        if self.is_remote:
            return call_with_retries(lambda: s3.read_object(self._path))
        return call_with_retries(Path(self.uri).read_bytes)

    def read_json(self, default: Any = None) -> Any:
        """Return the parsed content of the JSON file, or `default` if the file is missing."""
        try:
            return json.loads(self.read())
        except FileNotFoundError:
            return default

    def write(self, content: bytes) -> None:
        """Replace the file atomically."""
        if self.is_remote:
            call_with_retries(lambda: s3.write_object(self._path, content))
        else:
            call_with_retries(lambda: _write_atomically(Path(self.uri), content))

    def write_json(self, value: Any) -> None:
        """Replace the file atomically with `value` serialized as JSON."""
        self.write(json.dumps(value).encode())

    def delete(self, timeout_s: float = OUTAGE_TIMEOUT_S) -> None:
        """Delete the file if it exists, retrying transient errors for up to `timeout_s`."""
        if self.is_remote:
            call_with_retries(lambda: s3.delete_object(self._path), timeout_s)
        else:
            call_with_retries(lambda: Path(self.uri).unlink(missing_ok=True), timeout_s)

    def fetch_local_path(self) -> Path:
        """Return a path on this node, downloading an S3 object unless it is cached.

        The object must be immutable. Open the path at once, and call this again for each use:
        the least recently used copies are evicted when the cache exceeds `MUSFA_CACHE_GB`.
        """
        if not self.is_remote:
            return Path(self.uri)
        cached_path = get_scratch_directory() / compute_digest(self.uri)
        try:
            os.utime(cached_path)
        except FileNotFoundError:
            content = self.read()
            evict_cached_files(cached_path.parent, get_cache_limit_bytes() - len(content))
            _write_atomically(cached_path, content)
        return cached_path

    def create_lock(self) -> FileLock:
        """Return an unacquired inter-process lock for this location.

        It excludes all processes that share the file system. For S3 it excludes only the
        processes of this node.
        """
        path = Path(
            get_scratch_directory() / compute_digest(self.uri) if self.is_remote else self.uri
        )
        return FileLock(path.with_name(f".{path.name}.lock"))


def _write_atomically(path: Path, content: bytes) -> None:
    """Write a temporary file and rename it to `path`, creating parent directories."""
    path.parent.mkdir(parents=True, exist_ok=True)
    partial_path = path.with_name(f".{uuid.uuid4().hex}{PARTIAL_FILE_SUFFIX}")
    try:
        with partial_path.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())  # ENOSPC may be reported only here
        partial_path.replace(path)
    finally:
        partial_path.unlink(missing_ok=True)
