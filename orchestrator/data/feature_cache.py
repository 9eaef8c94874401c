"""The feature cache: memory-mapped arrays, keyed by file content and extractor version."""

import base64
import errno
import hashlib
import io
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_adapters.errors import InputError
from models.features.alignment import align_features, check_durations
from models.features.base import ExtractorError
from models.features.registry import get_extractor_class, load_extractor
from models.features.spec import FeatureSpec, find_reference_index
from models.training.feature_file import FeatureFile
from orchestrator.common.hashing import compute_digest
from orchestrator.common.storage import Location
from orchestrator.config.identity import describe_decoding, describe_features
from orchestrator.data.parallel_map import Connect, map_batches

# These errors describe the state of the process or the machine, and not the file.
RESOURCE_ERRNOS = (errno.ENOMEM, errno.EMFILE, errno.ENFILE, errno.ENOSPC)


class SignalFile(NamedTuple):
    """A recording or a file of published features.

    Attributes:
        file: The location of the file.
        fingerprint: The hash of its URI, size, timestamps and decoder version. A file whose
            fingerprint is in the cache index is not read again.
        companion: The info.json of a published mel spectrogram or of embeddings.
    """

    file: Location
    fingerprint: str
    companion: Location | None = None


class CacheEntry(NamedTuple):
    """The metadata of one cached array. `content_hash` is the hash of its source files.

    The cache stores these fields by position.
    """

    content_hash: str
    start_s: float
    duration_s: float
    signature: str  # float32 in base64, for duplicate detection

    @property
    def signature_vector(self) -> np.ndarray:
        """The decoded `signature`, float32 (values,)."""
        return np.frombuffer(base64.b64decode(self.signature), np.float32)


EntriesByPath = Mapping[Path, CacheEntry | InputError]


class FeatureCache:
    """The cached features of one `spec`, stored in `output_directory`.

    index.json holds each file's entry, and errors.json the message of each file whose content is
    unusable, both by fingerprint. A list needs neither: its entries follow from its members'.
    """

    def __init__(self, output_directory: Location, spec: FeatureSpec) -> None:
        self.spec = spec
        self.directory = (
            output_directory / f"features/{spec.kind}-{compute_digest(describe_features(spec))}"
        )
        self.members = [FeatureCache(output_directory, member) for member in spec.members]

    def get_loader(self, entry: CacheEntry) -> FeatureFile:
        """Return the loader of the array of `entry`."""
        return FeatureFile(
            self._locate_array(entry).fetch_local_path, entry.start_s, entry.duration_s
        )

    def _locate_array(self, entry: CacheEntry) -> Location:
        return self.directory / f"{entry.content_hash}.npy"

    def read_index(self) -> dict[str, CacheEntry | str]:
        """Return each recording's entry, or its extraction error message, by fingerprint."""
        file_names = self.directory.list_files()
        # Messages in index.json are ignored: release 0.1 also stored transient errors there.
        return (self.directory / "errors.json").read_json({}) | {
            fingerprint: CacheEntry(*entry)
            for fingerprint, entry in (self.directory / "index.json").read_json({}).items()
            if isinstance(entry, list) and f"{entry[0]}.npy" in file_names
        }

    def _update_index(self, results: Mapping[str, object]) -> None:
        index = {**self.read_index(), **results}
        for name, stored_type in (("index.json", CacheEntry), ("errors.json", str)):
            if items := {key: item for key, item in index.items() if isinstance(item, stored_type)}:
                (self.directory / name).write_json(items)

    def extract_missing(
        self, signals: Mapping[Path, SignalFile], connect: Connect | None
    ) -> EntriesByPath:
        """Extract the features that the cache lacks. The spec is not a list.

        Args:
            signals: The files whose features are needed.
            connect: See `map_batches`. It is called only if features are missing.

        Returns:
            For each key of `signals`, its entry, or the error that its content causes.

        Raises:
            InputError: A file could not be read. Excluding its song would change the folds of
                this launch alone. The features of the other files are kept.
        """
        index: dict[str, CacheEntry | str | OSError] = {**self.read_index()}
        missing = [signal for signal in signals.values() if signal.fingerprint not in index]
        if missing:
            for results in map_batches(
                partial(extract_into_cache, spec=self.spec, directory=self.directory),
                list(dict.fromkeys(missing)),
                connect,
                f"Extracting {self.spec.name}",
                get_extractor_class(self.spec.kind).uses_gpu,
            ):
                index |= results
            self._update_index(index)
        entries: dict[Path, CacheEntry | InputError] = {}
        failures = []
        for path, signal in signals.items():
            if isinstance(stored := index[signal.fingerprint], OSError):
                failures.append(describe_read_failure(signal.file, stored))
            else:
                entries[path] = InputError(stored) if isinstance(stored, str) else stored
        if failures:
            count = f" {len(failures)} files failed in all." if len(failures) > 1 else ""
            raise InputError(failures[0] + count)
        return entries

    def combine_entries(self, members: Sequence[EntriesByPath]) -> EntriesByPath:
        """Return the entries of this list, from the entries of each of its members."""
        reference_index = find_reference_index(self.spec.members)
        combined: dict[Path, CacheEntry | InputError] = {}
        for path in members[0]:
            results = [member[path] for member in members]
            entries = [result for result in results if isinstance(result, CacheEntry)]
            if len(entries) < len(results):
                combined[path] = next(item for item in results if isinstance(item, InputError))
                continue
            try:
                check_durations([entry.duration_s for entry in entries], self.spec, path.name)
            except InputError as error:
                combined[path] = error
                continue
            content_hash = compute_digest([entry.content_hash for entry in entries])
            combined[path] = entries[reference_index]._replace(content_hash=content_hash)
        return combined

    def align_missing(
        self, members: Sequence[EntriesByPath], connect: Connect | None
    ) -> EntriesByPath:
        """Write the arrays that this list lacks, from its members' arrays, and return its entries.

        Args:
            members: The result of `extract_missing` for each of `self.members`.
            connect: See `map_batches`. It is called only if arrays are missing.
        """
        entries, file_names = self.combine_entries(members), self.directory.list_files()
        missing = {
            self._locate_array(entry): [
                cache.get_loader(member[path])  # type: ignore[arg-type]
                for cache, member in zip(self.members, members, strict=True)
            ]
            for path, entry in entries.items()
            if isinstance(entry, CacheEntry) and f"{entry.content_hash}.npy" not in file_names
        }
        if missing:
            align = partial(_align_into_cache, spec=self.spec)
            list(map_batches(align, list(missing.items()), connect, "Aligning features"))
        return entries


def describe_read_failure(file: object, error: OSError) -> str:
    """Return the message for an `error` in reading `file` that its content did not cause."""
    return (
        f"{file}: cannot be read ({error.strerror or error}). Run the command again once it is "
        "readable, or remove the file to leave its song out."
    )


def extract_into_cache(
    signals: Sequence[SignalFile], spec: FeatureSpec, directory: Location, device: str = "cpu"
) -> dict[str, CacheEntry | str | OSError]:
    """Write the features of `signals` to the cache `directory`, in this process.

    Returns:
        By fingerprint: an entry, the message of an error that the file's content causes, or the
        error that prevented reading it.

    Raises:
        ExtractorError: The extractor is unusable.
    """
    load_extractor(spec, device)  # so that no error of this call is attributed to a file
    return {
        signal.fingerprint: _extract_signal(signal, spec, directory, device) for signal in signals
    }


def _extract_signal(
    signal: SignalFile, spec: FeatureSpec, directory: Location, device: str
) -> CacheEntry | str | OSError:
    files = [file for file in (signal.file, signal.companion) if file]
    if not signal.file.is_remote:
        with suppress(InputError, OSError):
            return _extract_file([Path(file.uri) for file in files], spec, directory, device)
    # A decoder reports a failed read as a corrupt file. Only a complete copy tells them apart.
    with tempfile.TemporaryDirectory() as temporary_directory:
        paths = [Path(temporary_directory, Path(file.uri).name) for file in files]
        for file, path in zip(files, paths, strict=True):
            try:
                content = file.read()
            except OSError as error:
                return OSError(error.errno, error.strerror or str(error))
            path.write_bytes(content)
        try:
            return _extract_file(paths, spec, directory, device)
        except ExtractorError:
            raise
        except InputError as error:
            if (code := getattr(error.__context__, "errno", None)) in RESOURCE_ERRNOS:
                return OSError(code, getattr(error.__context__, "strerror", None))
            message = str(error)
    for file, path in zip(files, paths, strict=True):
        message = message.replace(str(path), file.uri)
    return message.replace(f"{temporary_directory}/", "")


def _extract_file(
    paths: Sequence[Path], spec: FeatureSpec, directory: Location, device: str
) -> CacheEntry:
    from data_adapters.splits.signatures import compute_signature
    from models.features.extract import extract_features

    content_hash = compute_digest(list(map(_hash_file, paths)), *describe_decoding(paths[0]))
    array_file, entry_file = directory / f"{content_hash}.npy", directory / f"{content_hash}.json"
    if (stored := entry_file.read_json()) and array_file.exists():
        return CacheEntry(*stored)
    frames, start_s, duration_s = extract_features(paths[0], spec, device)
    _write_array(array_file, frames)
    signature = base64.b64encode(
        compute_signature(frames, spec.hop_s).astype(np.float32).tobytes()
    ).decode()
    entry = CacheEntry(content_hash, float(start_s), float(duration_s), signature)
    entry_file.write_json(entry)
    return entry


def _align_into_cache(
    songs: Sequence[tuple[Location, Sequence[FeatureFile]]], spec: FeatureSpec, device: str
) -> None:
    for array_file, loaders in songs:
        features = align_features([load() for load in loaders], spec, array_file)
        _write_array(array_file, features.frames)


def _hash_file(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _write_array(file: Location, frames: np.ndarray) -> None:
    np.save(buffer := io.BytesIO(), np.ascontiguousarray(frames, np.float16))
    file.write(buffer.getvalue())
