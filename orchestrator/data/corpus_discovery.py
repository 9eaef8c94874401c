"""The corpora that `corpora: all` selects."""

import tempfile
from pathlib import Path, PurePosixPath

from data_adapters.checks.data_root import find_corpus_directories
from data_adapters.errors import InputError
from orchestrator.common.storage import Location


def discover_corpora(location: Location, output_directory: Location) -> tuple[Location, list[str]]:
    """Return the data root and the corpus names that `musfa data check` finds in `location`.

    Args:
        location: A data root or the directory of one corpus, local or on S3.
        output_directory: It is not a corpus, even if it is in `location`.

    Raises:
        InputError: If `location` contains no corpus.
    """
    if not location.is_remote:
        parent, names = find_corpus_directories(Path(location.uri))
        root = Location(str(parent))
    else:
        parent_uri, _, name = location.uri.rpartition("/")
        entries = {
            (path.parts[0], len(path.parts) > 1)
            for path in map(PurePosixPath, location.list_files())
        }
        if not entries:
            raise InputError(f"{location} is empty: set --data to the directory of the corpora")
        with tempfile.TemporaryDirectory() as directory:
            (placeholder := Path(directory, name)).mkdir()
            for child, is_directory in sorted(entries, reverse=True):
                (Path.mkdir if is_directory else Path.touch)(placeholder / child, exist_ok=True)
            parent, names = find_corpus_directories(placeholder)
        root = location if parent == placeholder else Location(parent_uri)
    return root, [name for name in names if root / name != output_directory] or names
