"""The in-memory representation of a study, shared by every layer of the package."""

from dataclasses import dataclass, field

import pandas as pd
from pydantic import BaseModel, ConfigDict

CLIP_DURATION_S = 20.0
CLIP_HOP_S = 10.0
TOLERANCE_S = 3.0  # maximum distance between two marks of the same boundary
RESAMPLE_COUNT = 1000  # of every bootstrap interval
SESSION_TIMEOUT_S = 30 * 60  # an unfinished session is active until it is idle for this long
DEFAULT_BATCH = "main"
CLIP_COLUMNS = ["song", "start_s", "end_s", "batch", "task", "expected"]
LISTENER_COLUMNS = [
    *("pseudonym", "worker", "source", "batch", "screening"),
    *("submitted", "musician", "survey", "verdict"),
]
ANSWER_COLUMNS = ["listener", "clip", "time_s"]
SESSION_COLUMNS = ["listener", "task", "practised", "idle_s"]


class Song(BaseModel):
    """A song of a study. The field names are stored in study.sqlite and in answers.json.

    Attributes:
        title: Unique name within the study.
        batch: Name of the batch that contains the song's tasks.
        duration_s: Duration in seconds, or None if it must be inferred from the clips.
        audio: Path of the recording, if there is one.
        experts: Boundary times in seconds for each expert annotator, start and end included.
        clear_s: Times in seconds of the boundaries that are suitable for a hidden clip.
        hidden: Whether the song supplies hidden (quality-control) clips and is not studied.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    title: str
    batch: str = DEFAULT_BATCH
    duration_s: float | None = None
    audio: str | None = None
    experts: list[list[float]] = []
    clear_s: list[float] = []
    hidden: bool = False


@dataclass
class StudyData:
    """The tables of a study. A plan is an instance without listeners and answers.

    Attributes:
        songs: All songs, including those that supply hidden clips.
        clips: Table with `CLIP_COLUMNS`. `expected` is a JSON list of the accepted times for a
            hidden clip, and null for any other clip.
        listeners: Table with `LISTENER_COLUMNS`.
        answers: Table with `ANSWER_COLUMNS`. `listener` and `clip` are index labels of those
            tables. `time_s` is the mark in seconds from the clip's start, or NaN for "no change".
        skipped: One message for each input item that was skipped, with the reason.
        active_sessions: Table with `SESSION_COLUMNS`: the site's unfinished sessions that have been
            idle for less than `SESSION_TIMEOUT_S`. `task` is null during the screening.
    """

    songs: list[Song]
    clips: pd.DataFrame
    listeners: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=LISTENER_COLUMNS))
    answers: pd.DataFrame = field(default_factory=lambda: pd.DataFrame(columns=ANSWER_COLUMNS))
    skipped: list[str] = field(default_factory=list)
    active_sessions: pd.DataFrame = field(
        default_factory=lambda: pd.DataFrame(columns=SESSION_COLUMNS)
    )

    @property
    def studied_clips(self) -> pd.DataFrame:
        """The rows of `clips` that are not hidden clips."""
        return self.clips[self.clips["expected"].isna()]

    @property
    def task_count(self) -> int:
        """The number of planned tasks."""
        return self.clips["task"].nunique()
