"""The state machine of a listener's session. Each transition is one idempotent transaction.

A session is a row of the `visits` table. The messages of `SessionError` are shown to listeners,
so they are written in plain language.
"""

import json
import logging
import math
import random
import time
from typing import Any, NamedTuple

from crowd.design.stimuli import PRACTICE_BOUNDARY_S, count_screening_tones
from crowd.formats.batch_results import build_form_fields, format_worker_key
from crowd.records import CLIP_DURATION_S, SESSION_TIMEOUT_S
from crowd.storage.study import Study
from crowd.web.allocation import TaskAllocator
from crowd.web.rate_limit import RateLimiter
from crowd.web.schemas import AnswerRequest, LinkParameters, SurveyRequest

MAX_SCREENING_ATTEMPTS = 2
MTURK_ORIGIN_SOURCES = {
    "https://www.mturk.com": "mturk",
    "https://workersandbox.mturk.com": "sandbox",
}
# The JSON response that tells the page what to show: `step`, `token` and the step's parameters.
SessionState = dict[str, Any]
logger = logging.getLogger(__name__)


class SessionError(Exception):
    """A rejected request, with an HTTP status code, a message for the listener and headers."""

    def __init__(
        self, status_code: int, message: str, headers: dict[str, str] | None = None
    ) -> None:
        self.status_code, self.message, self.headers = status_code, message, headers


class Session(NamedTuple):
    """A row of `visits` joined with its row of `listeners`. The fields are column names."""

    token: str
    listener: int
    link: str
    task: int | None
    active_at: float | None
    done: bool
    screening: str | None
    attempts: int
    practised: bool
    survey: str | None


class SessionService:
    """The operations of the site's API. An unknown `token` raises `SessionError` with 401."""

    def __init__(self, study: Study, prolific_code: str, sessions_per_hour: int) -> None:
        self.study, self.prolific_code = study, prolific_code
        self._allocator, self._rate_limiter = TaskAllocator(study), RateLimiter(sessions_per_hour)
        self._has_logged_rate_limit = False
        rows = study.connection.execute("SELECT DISTINCT batch FROM clips")
        self.batches = [batch for (batch,) in rows]
        # The last stored request by token. A request in flight does not survive a restart.
        self._latest_answers: dict[str, AnswerRequest] = {}

    def open_session(self, link: LinkParameters, consent: bool, address: str) -> SessionState:
        """Create or resume the session of `link`.

        Nothing is stored before the first consent, or if no task is available for a new session.

        Args:
            link: The listener's identity.
            consent: Whether the listener gives consent with this request.
            address: The client's IP address, to which the limit on new sessions applies.

        Raises:
            SessionError: `link` has an unknown batch or MTurk origin, or `address` is at its limit.
        """
        if link.batch is not None and link.batch not in self.batches:
            raise SessionError(404, "This link names a batch that the study does not have.")
        source: str | None = link.platform
        if link.platform == "mturk":
            source = MTURK_ORIGIN_SOURCES.get(link.submit_to or "")
        if not source:
            raise SessionError(422, "This link does not lead back to Mechanical Turk.")
        worker_key = format_worker_key(link.worker, link.platform)
        pseudonym = self.study.derive_pseudonym(worker_key)
        token = self.study.compute_hmac("visit", worker_key, link.session)
        with self.study.begin_transaction() as connection:
            if connection.execute("SELECT 1 FROM visits WHERE token = ?", [token]).fetchone():
                return self._advance_session(token)
            (listener_id,) = connection.execute(
                "SELECT id FROM listeners WHERE pseudonym = ?", [pseudonym]
            ).fetchone() or [None]
            if reason := self._allocator.select_task(listener_id, link.batch).reason:
                return {"step": "full", "reason": reason}
            if listener_id is None and not consent:
                return {"step": "consent"}
            self._enforce_rate_limit(address)
            if listener_id is None:
                listener_id = connection.execute(
                    "INSERT INTO listeners (pseudonym, worker, source, batch) VALUES (?, ?, ?, ?)",
                    (pseudonym, worker_key, source, link.batch),
                ).lastrowid
            elif source == "mturk":
                connection.execute(
                    "UPDATE listeners SET source = 'mturk' WHERE id = ?", [listener_id]
                )
            connection.execute(
                "INSERT INTO visits (token, listener, link, active_at) VALUES (?, ?, ?, ?)",
                (token, listener_id, link.model_dump_json(), time.time()),
            )
            return self._advance_session(token)

    def submit_screening(self, token: str, attempt: int, tone_counts: list[int]) -> SessionState:
        """Grade `tone_counts`. A submission is ignored unless `attempt` is the current attempt."""
        with self.study.begin_transaction() as connection:
            session = self._read_session(token)
            if session.screening is None and attempt == session.attempts:
                seeds = [self.derive_screening_seed(token, index) for index in (0, 1)]
                result = None
                if tone_counts == [count_screening_tones(seed) for seed in seeds]:
                    result = "passed"
                elif attempt + 1 == MAX_SCREENING_ATTEMPTS:
                    result = "failed"
                connection.execute(
                    "UPDATE listeners SET screening = ?, attempts = ? WHERE id = ?",
                    (result, attempt + 1, session.listener),
                )
            return self._advance_session(token)

    def complete_practice(self, token: str) -> SessionState:
        """Record that the listener did the practice clip, if they passed the screening."""
        with self.study.begin_transaction() as connection:
            connection.execute(
                "UPDATE listeners SET practised = 1 WHERE id = ? AND screening = 'passed'",
                [self._read_session(token).listener],
            )
            return self._advance_session(token)

    def submit_answer(self, token: str, answer: AnswerRequest) -> SessionState:
        """Store `answer`, which may replace the session's latest answer.

        Raises:
            SessionError: `answer.time_s` is outside the clip, the clip is not in the task, an
                earlier clip is unanswered, or `answer` would change any answer except the latest,
                or one with a later `sent_at_ms`.
        """
        clip_id, time_s = answer.clip, answer.time_s
        if time_s is not None and not 0 <= time_s <= CLIP_DURATION_S:
            raise SessionError(
                422, f"The time must lie in the clip, from 0 to {CLIP_DURATION_S:g} s."
            )
        time_s = None if time_s is None else abs(round(time_s, 2))  # abs normalizes -0.0
        with self.study.begin_transaction() as connection:
            session = self._read_session(token)
            clip_ids, marks = self._read_task_progress(session)
            _require_clip_access(clip_ids, marks, clip_id)
            # A request that timed out in the browser can arrive after its replacement.
            latest = self._latest_answers.get(token, answer)
            is_stale = latest.clip == clip_id and answer.sent_at_ms < latest.sent_at_ms
            is_final = clip_ids.index(clip_id) < len(marks) - 1
            if is_stale or (is_final and marks[clip_id] != time_s):
                raise SessionError(
                    409, "This clip has its answer already. Reload the page to go on."
                )
            connection.execute(
                "REPLACE INTO answers VALUES (?, ?, ?)", (session.listener, clip_id, time_s)
            )
            state = self._advance_session(token)
        if not is_final:
            self._latest_answers[token] = answer
        return state

    def submit_survey(self, token: str, survey: SurveyRequest) -> SessionState:
        """Store the listener's first survey, or raise `SessionError` if the task is incomplete."""
        with self.study.begin_transaction() as connection:
            session = self._read_session(token)
            if not session.done:
                raise SessionError(
                    409, "The survey comes after the task. Reload the page to go on."
                )
            survey_json = json.dumps(survey.model_dump(exclude={"musician"}))
            connection.execute(
                "UPDATE listeners SET musician = ?, survey = ? WHERE id = ? AND survey IS NULL",
                (survey.musician, survey_json, session.listener),
            )
            return self._advance_session(token)

    def derive_screening_seed(self, token: str, sound_index: int) -> str:
        """Return the hexadecimal seed of a sound in the listener's current screening attempt."""
        session = self._read_session(token)
        return self.study.compute_hmac("screening", session.listener, session.attempts, sound_index)

    def authorize_clip(self, token: str, clip_id: int | None) -> None:
        """Raise `SessionError` unless the session may play `clip_id`. None is the practice clip."""
        session = self._read_session(token)
        if clip_id is not None:
            _require_clip_access(*self._read_task_progress(session), clip_id)

    def _read_session(self, token: str) -> Session:
        row = self.study.connection.execute(
            f"SELECT {', '.join(Session._fields)} FROM visits JOIN listeners ON id = listener "
            "WHERE token = ?",
            [token],
        ).fetchone()
        if not row:
            raise SessionError(401, "This visit is not known. Open the study's link again.")
        return Session(*row)

    def _read_task_progress(self, session: Session) -> tuple[list[int], dict[int, float | None]]:
        """Return the task's clip ids in this session's order, and the stored marks by clip id."""
        rows = self.study.connection.execute(
            "SELECT id, listener, time_s FROM clips "
            "LEFT JOIN answers ON clip = id AND listener = ? WHERE task = ? ORDER BY id",
            (session.listener, session.task),
        ).fetchall()
        random.Random(self.study.compute_hmac("order", session.token)).shuffle(rows)
        marks = {clip_id: time_s for clip_id, listener_id, time_s in rows if listener_id}
        return [clip_id for clip_id, _, _ in rows], marks

    def _enforce_rate_limit(self, address: str) -> None:
        if not (wait_s := math.ceil(self._rate_limiter.try_acquire(address))):
            return
        if not self._has_logged_rate_limit:
            self._has_logged_rate_limit = True
            logger.warning(
                "An address exceeded --sessions-per-hour %d. If all listeners are refused, check "
                "that the proxy sets X-Forwarded-For. This warning is not repeated.",
                self._rate_limiter.max_count,
            )
        message = (
            "Too many sessions were started from your network. "
            f"Please try again in {math.ceil(wait_s / 60)} min."
        )
        raise SessionError(429, message, {"Retry-After": str(wait_s)})

    def _advance_session(self, token: str) -> SessionState:
        """Record the session's activity, and return its next step."""
        session, now = self._read_session(token), time.time()
        is_expired = (session.active_at or 0) <= now - SESSION_TIMEOUT_S
        if is_expired and not self._read_task_progress(session)[1]:
            session = session._replace(task=None)  # another listener may have taken the assignment
        self.study.connection.execute(
            "UPDATE visits SET task = ?, active_at = ? WHERE token = ?", (session.task, now, token)
        )
        return {"token": token} | self._advance_to_next_step(session)

    def _advance_to_next_step(self, session: Session) -> SessionState:
        """Apply the transitions that need no input, and return the first step that needs some."""
        connection, link = self.study.connection, LinkParameters.model_validate_json(session.link)
        if session.screening == "failed":
            return {"step": "failed"}
        if session.task is None:
            task, reason = self._allocator.select_task(session.listener, link.batch)
            if reason:
                return {"step": "full", "reason": reason}
            # Only a screened listener reserves an assignment, so opening sessions reserves none.
            if session.screening is None:
                return {"step": "screening", "attempt": session.attempts}
            session = session._replace(task=task)
            connection.execute("UPDATE visits SET task = ? WHERE token = ?", (task, session.token))
        if not session.practised:
            return {"step": "practice", "change_s": PRACTICE_BOUNDARY_S}
        clip_ids, marks = self._read_task_progress(session)
        if unanswered := [clip_id for clip_id in clip_ids if clip_id not in marks]:
            return {
                "step": "task",
                "clip": unanswered[0],
                "number": len(marks) + 1,
                "count": len(clip_ids),
            }
        if not session.done:
            connection.execute("UPDATE visits SET done = 1 WHERE token = ?", [session.token])
            connection.execute(
                "UPDATE listeners SET submitted = 1 WHERE id = ?", [session.listener]
            )
        if session.survey is None:
            return {"step": "survey"}
        return {"step": "done"} | self._build_completion(session, link, marks)

    def _build_completion(
        self, session: Session, link: LinkParameters, marks: dict[int, float | None]
    ) -> dict[str, Any]:
        """Return the platform-specific parameters of the step "done"."""
        if link.platform == "mturk":
            fields = build_form_fields(self.study, link.worker, link.session, list(marks.items()))
            return {"post": f"{link.submit_to}/mturk/externalSubmit", "fields": fields}
        if link.platform == "prolific":
            url = f"https://app.prolific.com/submissions/complete?cc={self.prolific_code}"
            return {"go": url, "code": self.prolific_code}
        return {"more": self._allocator.select_task(session.listener, link.batch).task is not None}


def _require_clip_access(clip_ids: list[int], marks: dict[int, float | None], clip_id: int) -> None:
    if clip_id not in clip_ids:
        raise SessionError(403, "This clip is not in your task.")
    if not all(earlier_id in marks for earlier_id in clip_ids[: clip_ids.index(clip_id)]):
        raise SessionError(409, "An earlier clip has no answer yet. Reload the page to go on.")
