"""The directory and size limit of this node's cache of S3 objects."""

import math
import os
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from data_adapters.errors import InputError
from orchestrator.common.hashing import compute_digest

CACHE_LIMIT_VARIABLE = "MUSFA_CACHE_GB"
DEFAULT_CACHE_LIMIT_GB = 50
MIN_EVICTION_AGE_S = 10  # time for the caller of `Location.fetch_local_path` to open the file


def get_cache_limit_bytes() -> float:
    """Return the size limit of this node's copies of S3 objects, from `MUSFA_CACHE_GB`."""
    text = os.environ.get(CACHE_LIMIT_VARIABLE) or DEFAULT_CACHE_LIMIT_GB
    with suppress(ValueError):
        if 0 < float(text) < math.inf:
            return float(text) * 1e9
    raise InputError(f"{CACHE_LIMIT_VARIABLE}={text}: set it to a positive number of gigabytes")


def evict_cached_files(directory: Path, limit_bytes: float) -> None:
    """Delete the least recently used files until `directory` holds at most `limit_bytes`.

    Lock files and files used within `MIN_EVICTION_AGE_S` are kept. Existing memory maps of a
    deleted file stay valid.
    """
    entries = []
    for entry in os.scandir(directory):
        with suppress(FileNotFoundError):  # other workers evict concurrently
            if not entry.name.endswith(".lock"):
                entries.append((entry.stat().st_mtime, entry.stat().st_size, entry.path))
    total_bytes = sum(size for _, size, _ in entries)
    for _, size, name in sorted(entries):
        if total_bytes <= limit_bytes:
            break
        with suppress(FileNotFoundError):
            if time.time() - Path(name).stat().st_mtime < MIN_EVICTION_AGE_S:
                continue
            Path(name).unlink()
        total_bytes -= size


def get_scratch_directory() -> Path:
    """Return this node's cache directory for S3 objects, and create it if it is missing."""
    directory = Path(tempfile.gettempdir(), f"musfa-{compute_digest(Path.home())}")
    directory.mkdir(mode=0o700, exist_ok=True)
    return directory
