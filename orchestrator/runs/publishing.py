"""Publication of an experiment's files, which keeps every earlier result that they replace.

`OUT/<name>/` holds at most two results: the latest table, from a grid or a sweep, and the latest
model, from `musfa train`. A replaced result is first copied to `OUT/<name>@<hash of its files>/`.
"""

from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from hashlib import sha256

from orchestrator.common.hashing import compute_digest
from orchestrator.common.storage import Location

VERSION_SEPARATOR = "@"  # not allowed in a config's name
CONFIG_FILE = "config.json"
MODEL_FILE = "model.safetensors"
MODEL_PREFIX = "model_"  # of the other files of `musfa train`
LAUNCH_FILE = "launch.json"
REPORT_FILE = "report.html"
PREDICTIONS_PREFIX = "predictions/"
# A table has only some of these, so a later table does not overwrite them all.
OPTIONAL_PREFIXES = (PREDICTIONS_PREFIX, "trials.csv", "best.yaml", "heat_map.png")
# These belong to both results. Any file that is neither shared nor the model's is the table's.
SHARED_FILES = (CONFIG_FILE, "data_check.json", "splits.csv")
IO_THREAD_COUNT = 16  # a grid has thousands of small files, and each S3 request has a latency


class Publisher:
    """Writes one command's files to `directory`, whose lock the command holds.

    If `directory` has an earlier result, nothing is written before `commit_files`, so an
    interrupted command leaves that result complete.
    """

    def __init__(self, directory: Location) -> None:
        self.directory = directory
        self._files: dict[str, bytes] = {}
        self._has_earlier_result: bool | None = None

    def add_files(self, files: Mapping[str, bytes]) -> None:
        """Add `files`, by relative path, to the command's result."""
        if self._has_earlier_result is None:
            self._has_earlier_result = any(
                name not in SHARED_FILES for name in _list_result_files(self.directory)
            )
        self._files |= files
        if not self._has_earlier_result:
            _write_files(self.directory, files)

    @property
    def has_result(self) -> bool:
        """Whether a table or a model was added. A failed `musfa train` adds only shared files."""
        return bool(self._files.keys() - {*SHARED_FILES})

    def commit_files(self, launch_record: bytes) -> list[str]:
        """Write the added files and `launch_record`, if there is a result.

        Returns:
            The new names of the results that were replaced.
        """
        if not self.has_result:
            return []
        is_model = MODEL_FILE in self._files
        self.add_files({MODEL_PREFIX * is_model + LAUNCH_FILE: launch_record})
        if not self._has_earlier_result:
            return []
        names = _list_result_files(self.directory)
        contents = map_in_threads(lambda name: (self.directory / name).read(), names)
        stored = dict(zip(names, contents, strict=True))
        changed = {name: data for name, data in self._files.items() if stored.get(name) != data}
        shared = {name: stored.pop(name) for name in SHARED_FILES if name in stored}
        own = {name: data for name, data in stored.items() if _is_model_file(name) == is_model}
        other = {name: data for name, data in stored.items() if name not in own}
        obsolete = {name for name in own if name.startswith(OPTIONAL_PREFIXES)} - {*self._files}

        replaced_names = []
        if obsolete or changed.keys() & own.keys():
            replaced_names.append(self._archive_result(own, shared))
        # The other result stays, but loses its config and splits unless it is archived too.
        if other and changed.keys() & shared.keys() and not self._locate_archive(other).exists():
            replaced_names.append(self._archive_result(other, shared))
        if changed.keys() - shared.keys():
            obsolete.add(REPORT_FILE)
        _write_files(self.directory, changed)
        map_in_threads(lambda name: (self.directory / name).delete(), obsolete)
        return replaced_names

    def _locate_archive(self, files: Mapping[str, bytes]) -> Location:
        digest = compute_digest({name: sha256(data).hexdigest() for name, data in files.items()})
        return Location(f"{self.directory}{VERSION_SEPARATOR}{digest[:8]}")

    def _archive_result(self, files: Mapping[str, bytes], shared: Mapping[str, bytes]) -> str:
        """Copy a result to a directory that is named after its `files`, and return that name."""
        archive = self._locate_archive(files)
        existing = archive.list_files()
        _write_files(
            archive,
            {name: data for name, data in {**files, **shared}.items() if name not in existing},
        )
        return archive.uri.rpartition("/")[2]


def _is_model_file(name: str) -> bool:
    return name == MODEL_FILE or name.startswith(MODEL_PREFIX)


def _list_result_files(directory: Location) -> list[str]:
    """Return the relative paths of the published files, without the report that is derived."""
    return [
        name
        for name in directory.list_files()
        if name.startswith(PREDICTIONS_PREFIX)
        or not ("/" in name or name.startswith(".") or name == REPORT_FILE)
    ]


def _write_files(directory: Location, files: Mapping[str, bytes]) -> None:
    map_in_threads(lambda name: (directory / name).write(files[name]), files)


def map_in_threads[T](function: Callable[[str], T], names: Iterable[str]) -> list[T]:
    """Return the results of `function`, which does I/O, for `names` in order."""
    with ThreadPoolExecutor(IO_THREAD_COUNT) as executor:
        return list(executor.map(function, names))
