"""The request bodies of the site's API. Their field names are the JSON keys."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

Identifier = Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]{1,128}$")]
ShortText = Annotated[str, Field(max_length=100)]
LongText = Annotated[str, Field(max_length=2000)]


class StrictModel(BaseModel):
    """A model that rejects unknown keys, type coercion and non-finite numbers."""

    model_config = ConfigDict(extra="forbid", strict=True, allow_inf_nan=False)


class LinkParameters(StrictModel):
    """The identity in a listener's link. It is stored in the `visits.link` column.

    Attributes:
        platform: The recruitment platform, or "web" for a plain link.
        worker: The platform's worker id, or a random id in the browser's local storage.
        session: The platform's assignment or session id.
        batch: The batch from which tasks are assigned, or None for any batch.
        submit_to: The MTurk origin to which the completed assignment is posted.
    """

    platform: Literal["mturk", "prolific", "web"]
    worker: Identifier
    session: Identifier
    batch: Annotated[str, Field(max_length=255)] | None = None
    submit_to: ShortText | None = None


class SessionRequest(StrictModel):
    """A request to open or resume a session."""

    link: LinkParameters
    consent: bool = False


class ScreeningRequest(StrictModel):
    """The reported tone count of each of the two sounds, for a 0-based attempt."""

    attempt: int
    counts: Annotated[list[int], Field(min_length=2, max_length=2)]


class AnswerRequest(StrictModel):
    """An answer to one clip.

    Attributes:
        clip: The clip id.
        time_s: The mark in seconds from the clip's start, or None for "no change".
        sent_at_ms: The browser's clock in milliseconds, which orders the answers to one clip.
    """

    clip: int
    time_s: float | None
    sent_at_ms: int = 0


class SurveyRequest(StrictModel):
    """The survey that follows a listener's first task."""

    musician: bool
    age: ShortText = ""
    gender: ShortText = ""
    country: ShortText = ""
    listened_for: LongText = ""
    feedback: LongText = ""
