"""Atomic file writes."""

import os
import uuid
from pathlib import Path

TEMPORARY_SUFFIX = ".partial"


def write_atomically(path: Path, content: bytes, *, fsync: bool = True, mode: int = 0o666) -> None:
    """Replace `path` with `content`, so that a reader sees either the old or the new file.

    Args:
        path: The destination. Missing parent directories are created.
        content: The new content.
        fsync: Whether to flush to the disk before the rename. A full disk may be reported only
            by this flush.
        mode: The permission bits, before the umask. They also apply to the temporary file.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{uuid.uuid4().hex}{TEMPORARY_SUFFIX}")
    try:
        temporary_path.touch(mode)
        with temporary_path.open("wb") as file:
            file.write(content)
            if fsync:
                file.flush()
                os.fsync(file.fileno())
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
