"""Assembly of training batches on the training device, by index."""

from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import reduce
from itertools import accumulate
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from models.devices import copy_to_device
from models.targets import Targets, build_targets
from models.training.sampler import Example, Sampler

UPLOAD_BLOCK_SONGS = 16
# The host may be this many batches ahead of a GPU, which bounds the page-locked memory in use.
MAX_QUEUED_BATCHES = 3
# Smaller reads take less time than starting a thread pool.
MIN_THREADED_READ_BYTES = 2**24
READ_THREADS = 4  # more contend for the GIL


class Batch(NamedTuple):
    """A network's input and targets.

    Attributes:
        frames: (batch, time * stride, bins) float16 features, zero where padded.
        mask: (batch, time), False where padded.
        targets: The targets at the output frames.
    """

    frames: Tensor
    mask: Tensor
    targets: Targets

    def list_tensors(self) -> list[Tensor]:
        """Return every tensor of the batch."""
        return [self.frames, self.mask, *self.targets]

    def map_tensors(self, function: Callable[[Tensor], Tensor]) -> "Batch":
        """Return the batch with `function` applied to every tensor."""
        frames, mask, *targets = map(function, self.list_tensors())
        return Batch(frames, mask, Targets(*targets))


class BatchLoader:
    """Gathers batches from frame tables: (rows, bins) tensors whose row 0 is zero, for padding.

    Songs stay in a resident table on the device while they fit in `budget_bytes`. Examples of the
    other songs are streamed: their frames are read into a temporary table for each batch.
    """

    def __init__(
        self, sampler: Sampler, device: torch.device | str = "cpu", budget_bytes: float = 0
    ) -> None:
        self.sampler, self.device = sampler, torch.device(device)
        self._queued: deque[torch.cuda.Event] = deque()
        # For each resident song, in song order: its frames, and the table row of the first.
        self._resident_ranges: list[range] = []
        self._resident_rows = [1]
        max_rows = budget_bytes / (2 * sampler.spec.bins)
        for index in range(len(sampler.songs) if budget_bytes > 0 else 0):
            frame_range = sampler.get_frame_range(index)
            if self._resident_rows[-1] + len(frame_range) > max_rows:
                break
            self._resident_ranges.append(frame_range)
            self._resident_rows.append(self._resident_rows[-1] + len(frame_range))
        self.resident_table = self._upload_resident_songs()

    def load_batch(self, step: int, indices: Sequence[int]) -> Batch:
        """Return the examples at `indices` in the batch of `step`, on the device."""
        self._limit_queued_batches()
        sampler, stride = self.sampler, self.sampler.stride
        examples = sampler.draw_examples(step, indices)
        length = sampler.length or max(len(example.times_s) for example in examples)
        length += -length % stride

        resident_rows = [self._find_resident_row(example) for example in examples]
        parts = []
        if any(resident_rows):
            parts.append(_gather_frames(self.resident_table, examples, resident_rows, length))
        if not all(resident_rows):
            ranges = [
                (example.song_index, range(0) if row else example.frame_range)
                for example, row in zip(examples, resident_rows, strict=True)
            ]
            table, rows = self._read_table(ranges)
            table = table.to(self.device, non_blocking=True)
            parts.append(_gather_frames(table, examples, rows, length))

        times_s = np.full((len(examples), length), np.nan)
        for row, example in zip(times_s, examples, strict=True):
            row[example.lead : example.lead + len(example.times_s)] = example.times_s
        centres_s = times_s[:, ::stride] + (stride - 1) / 2 * sampler.spec.hop_s
        return Batch(
            reduce(torch.add, parts),
            copy_to_device(~np.isnan(centres_s), self.device),
            build_targets(
                [example.annotation for example in examples],
                centres_s,
                self.device,
                sampler.classes,
                sampler.uses_details,
            ),
        )

    def _upload_resident_songs(self) -> Tensor:
        shape = self._resident_rows[-1], self.sampler.spec.bins
        table = torch.zeros(shape, dtype=torch.float16, device=self.device)
        ranges = list(enumerate(self._resident_ranges))
        for first in range(0, len(ranges), UPLOAD_BLOCK_SONGS):
            block = self._read_table(ranges[first : first + UPLOAD_BLOCK_SONGS])[0][1:]
            table[self._resident_rows[first] :][: len(block)].copy_(block)
        return table

    def _find_resident_row(self, example: Example) -> int:
        """Return the resident table's row of the example's first frame, or 0 if it is streamed."""
        if example.song_index >= len(self._resident_ranges):
            return 0
        resident, required = self._resident_ranges[example.song_index], example.frame_range
        if required.start < resident.start or required.stop > resident.stop:
            return 0
        return self._resident_rows[example.song_index] + required.start - resident.start

    def _read_table(self, ranges: Sequence[tuple[int, range]]) -> tuple[Tensor, list[int]]:
        """Read (song index, frames) pairs into a host table.

        Returns:
            The table, and the first row of each pair, which is 0 for a pair with no frames.
        """
        *rows, row_count = accumulate((len(frames) for _, frames in ranges), initial=1)
        rows = [row if frames else 0 for row, (_, frames) in zip(rows, ranges, strict=True)]
        shape, is_gpu = (row_count, self.sampler.spec.bins), self.device.type == "cuda"
        table = torch.empty(shape, dtype=torch.float16, pin_memory=is_gpu)
        array = table.numpy()
        array[0] = 0

        def read_frames(index: int) -> None:
            song_index, frames = ranges[index]
            if frames:
                destination = array[rows[index] :][: len(frames)]
                self.sampler.songs[song_index].read_frames(frames.start, destination)

        if is_gpu and array.nbytes > MIN_THREADED_READ_BYTES:
            with ThreadPoolExecutor(READ_THREADS) as executor:
                list(executor.map(read_frames, range(len(ranges))))
        else:
            for index in range(len(ranges)):
                read_frames(index)
        return table, rows

    def _limit_queued_batches(self) -> None:
        if self.device.type == "cuda":
            self._queued.append(torch.cuda.current_stream(self.device).record_event())
            if len(self._queued) > MAX_QUEUED_BATCHES:
                self._queued.popleft().synchronize()


def _gather_frames(
    table: Tensor, examples: Sequence[Example], first_rows: Sequence[int], length: int
) -> Tensor:
    """Return (examples, `length`, bins) from a frame table; zero for an example whose row is 0."""
    rows = np.zeros((len(examples), length), np.int64)
    fractions = None
    for index, (example, first_row) in enumerate(zip(examples, first_rows, strict=True)):
        if not first_row:
            continue
        columns = slice(example.lead, example.lead + len(example.times_s))
        if example.positions is None:
            rows[index, columns] = np.arange(first_row, first_row + len(example.times_s))
        else:
            fractions = np.zeros(rows.shape, np.float32) if fractions is None else fractions
            rows[index, columns] = first_row + example.positions.astype(np.int64)
            fractions[index, columns] = example.positions % 1
    row_indices = copy_to_device(rows.ravel(), table.device)
    frames = table.index_select(0, row_indices)
    if fractions is not None:
        weight = copy_to_device(fractions.reshape(-1, 1), table.device)
        following = table.index_select(0, (row_indices + 1).clamp(max=len(table) - 1))
        frames = (frames * (1 - weight) + following * weight).half()
    return frames.unflatten(0, rows.shape)
