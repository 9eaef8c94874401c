"""A results table as plain data, which can be stored and printed without the training libraries."""

from dataclasses import dataclass
from typing import Any

BASELINE = "baseline"  # the name of the one-segment system
VALIDATION_SET = "validation songs"  # the test set in the table of `musfa train`
# The values of the column `interval_covers`.
SONGS_ONLY = "songs only"
SONGS_AND_TRAINING = "songs and training"
SONGS_ONLY_NOTE = (
    "Brackets show the variation between test songs only. They omit the variance of training, so "
    "they cannot show that one system is better: for that, run a grid with 'seeds=[0, 1, 2]'."
)

Record = dict[str, Any]


@dataclass
class Table:
    """The rows and footnotes of a results table.

    Attributes:
        metrics: The names of the metric columns.
        records: One flat record for each row, with the columns of table.csv. None is an empty cell.
        notes: The footnotes.
        has_failures: Whether any run failed.
    """

    metrics: list[str]
    records: list[Record]
    notes: list[str]
    has_failures: bool

    @property
    def synthetic(self) -> bool:
        """Whether the songs are synthetic."""
        return self.records[0]["data"] == "synthetic"

    def get_means(self, record: Record) -> dict[str, float]:
        """Return the defined mean scores in `record`, by metric."""
        return {name: record[name] for name in self.metrics if isinstance(record[name], float)}
