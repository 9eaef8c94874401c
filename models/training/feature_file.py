"""Reading of one recording's features from a .npy file."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from models.features.spec import Features


@dataclass(frozen=True)
class FeatureFile:
    """A picklable loader of a float16 (time, bins) array in C order. It keeps no file open.

    Attributes:
        get_path: Returns the file's path. It is called for each read, so it may download the file.
        start_s: Timestamp of the first frame, in seconds.
        duration_s: Duration of the recording, in seconds.
    """

    get_path: Callable[[], Path]
    start_s: float
    duration_s: float

    def __call__(self) -> Features:
        """Return the features, with the frames memory-mapped."""
        return Features(self._map_frames(), self.start_s, self.duration_s)

    def read_frames(self, first_frame: int, destination: np.ndarray) -> None:
        """Fill the C-contiguous float16 (time, bins) `destination`, starting at `first_frame`.

        Mapping the file for each read would parse its header under the GIL and fault in each page.

        Raises:
            EOFError: If the file has too few frames.
        """
        with self.get_path().open("rb") as file:
            file.seek(self._header_bytes + first_frame * destination[0].nbytes)
            if file.readinto(destination.data) < destination.nbytes:
                raise EOFError(f"{file.name} has under {first_frame + len(destination)} frames")

    @cached_property
    def _header_bytes(self) -> int:
        return self._map_frames().offset

    def _map_frames(self) -> np.memmap:
        return np.lib.format.open_memmap(self.get_path(), mode="r")
