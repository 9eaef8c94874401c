"""The JSON header of a model file. It can be read without importing torch."""

import json
from pathlib import Path
from typing import Any

from safetensors import safe_open

METADATA_KEY = "musfa"
LENGTH_BYTES = 8  # a safetensors file starts with the length of its own JSON header

type Header = dict[str, Any]


def read_header(path: Path | str) -> Header:
    """Return the header of the model file at `path`, without reading its weights."""
    with safe_open(path, "numpy") as file:
        return json.loads(file.metadata()[METADATA_KEY])


def parse_header(content: bytes) -> Header:
    """Return the header in the `content` of a model file. `safe_open` accepts only paths."""
    end = LENGTH_BYTES + int.from_bytes(content[:LENGTH_BYTES], "little")
    return json.loads(json.loads(content[LENGTH_BYTES:end])["__metadata__"][METADATA_KEY])


def build_metadata(header: Header) -> dict[str, str]:
    """Return the safetensors metadata that stores `header`."""
    return {METADATA_KEY: json.dumps(header)}
