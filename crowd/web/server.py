"""The FastAPI application: the listeners' page and API, and the owner's endpoints.

The listeners' handlers are `async` and contain no `await`, so the event loop serializes their
access to the single database connection.
"""

import logging
import re
import secrets
import socket
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Literal

from fastapi import Depends, FastAPI, HTTPException, Request, Response
from fastapi import Path as PathParameter
from fastapi.exceptions import RequestValidationError
from fastapi.responses import HTMLResponse, JSONResponse, PlainTextResponse
from fastapi.security import (
    HTTPAuthorizationCredentials,
    HTTPBasic,
    HTTPBasicCredentials,
    HTTPBearer,
)
from fastapi.staticfiles import StaticFiles

from crowd.analysis.status import summarize_status
from crowd.design.stimuli import synthesize_screening_wav
from crowd.formats.archive import serialize_archive
from crowd.storage.study import (
    CONSENT_FILE_NAME,
    PRACTICE_CLIP_ID,
    Study,
    get_clip_path,
    read_study,
)
from crowd.templating import render_template
from crowd.web.middleware import SecurityMiddleware
from crowd.web.schemas import AnswerRequest, ScreeningRequest, SessionRequest, SurveyRequest
from crowd.web.sessions import SessionError, SessionService, SessionState
from data_adapters.errors import InputError
from data_adapters.files.text import read_text

STATIC_DIRECTORY = Path(__file__).with_name("static")
INVALID_LINK_MESSAGE = (
    "This link is incomplete: it does not contain a valid participant id. Open the study again "
    "from Prolific or the site that invited you. If that fails, tell the researcher."
)
logger = logging.getLogger(__name__)


async def _get_bearer_token(
    authorization: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())],
) -> str:
    return authorization.credentials


BearerToken = Annotated[str, Depends(_get_bearer_token)]


def derive_owner_password(study: Study) -> str:
    """Return the HTTP Basic password of the `/owner/` endpoints."""
    return study.compute_hmac("owner")[:32]


def derive_completion_code(study: Study) -> str:
    """Return the study's default Prolific completion code."""
    return study.compute_hmac("prolific")[:8].upper()


def bind_socket(host: str, port: int) -> socket.socket:
    """Return a listening TCP socket, or raise `InputError` if the address cannot be bound."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listening_socket = socket.create_server((host, port), family=family)
    except OSError as error:
        raise InputError(
            f"cannot listen on port {port}: {error.strerror}. Pass another --port or --host."
        ) from None
    # Connections inherit this option. asyncio sets it only on sockets that name their protocol.
    listening_socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening_socket


def render_site(study: Study) -> str:
    """Return the listeners' page with the current content of the consent file."""
    paragraphs = re.split(r"\n\s*\n", read_text(study.directory / CONSENT_FILE_NAME).strip())
    return render_template("crowd.web", "site.html", consent_paragraphs=paragraphs)


def create_app(
    study: Study, prolific_code: str | None = None, sessions_per_hour: int = 30
) -> FastAPI:
    """Create the application that serves `study`.

    Args:
        study: A study with clip audio and a consent text.
        prolific_code: Completion code for Prolific. Defaults to `derive_completion_code`.
        sessions_per_hour: The maximum number of new sessions from one client address.

    Raises:
        InputError: The study is read-only or has no clip audio or consent text, or
            `prolific_code` is malformed.
    """
    if not study.has_clip_audio:
        raise InputError(
            f"{study.directory}: has no clip audio. Serve a study created by `musfa crowd plan`."
        )
    if prolific_code and not re.fullmatch(r"\w{1,64}", prolific_code, re.ASCII):
        raise InputError(
            f"--prolific-code {prolific_code!r}: pass only the code, such as C1A2B3C4."
        )
    study.require_writable()
    render_site(study)  # reports an unreadable consent file before the first listener arrives
    completion_code = prolific_code or derive_completion_code(study)
    sessions = SessionService(study, completion_code, sessions_per_hour)
    app = FastAPI(openapi_url=None)
    app.add_middleware(SecurityMiddleware)
    app.mount("/static", StaticFiles(directory=STATIC_DIRECTORY))

    @app.exception_handler(SessionError)
    async def handle_session_error(_: Request, error: SessionError) -> Response:
        return JSONResponse({"detail": error.message}, error.status_code, error.headers)

    @app.exception_handler(InputError)
    async def handle_study_error(_: Request, error: InputError) -> Response:
        logger.error("error: %s", error)  # it names the server's files, so the client gets none
        return PlainTextResponse("The study is unavailable. Please try again later.", 503)

    @app.exception_handler(RequestValidationError)
    async def handle_validation_error(_: Request, error: RequestValidationError) -> Response:
        first_error = error.errors()[0]
        if "link" in first_error["loc"]:
            return JSONResponse({"detail": INVALID_LINK_MESSAGE}, 422)
        # Omit the input value, which may not be JSON-serializable (NaN).
        detail = f"{first_error['loc'][-1]!a:.60}: {first_error['msg']}"
        return JSONResponse({"detail": detail}, 422)

    @app.get("/")
    async def get_page() -> HTMLResponse:
        return HTMLResponse(render_site(study))

    @app.post("/api/visit")
    async def open_session(request: Request, body: SessionRequest) -> SessionState:
        # uvicorn takes the client from X-Forwarded-For if the peer is a proxy on this machine.
        address = request.client.host if request.client else ""
        return sessions.open_session(body.link, body.consent, address)

    @app.get("/api/screening/{sound_index}")
    async def get_screening_audio(
        token: BearerToken, sound_index: Annotated[int, PathParameter(ge=0, le=1)]
    ) -> Response:
        wav = synthesize_screening_wav(sessions.derive_screening_seed(token, sound_index))
        return Response(wav, media_type="audio/wav")

    @app.post("/api/screening")
    async def submit_screening(token: BearerToken, body: ScreeningRequest) -> SessionState:
        return sessions.submit_screening(token, body.attempt, body.counts)

    @app.get("/api/clips/{clip_id}")
    async def get_clip_audio(token: BearerToken, clip_id: int | Literal["practice"]) -> Response:
        sessions.authorize_clip(token, None if clip_id == PRACTICE_CLIP_ID else int(clip_id))
        # FileResponse would send Last-Modified, which reveals the clips of the same song.
        mp3 = get_clip_path(study.directory, clip_id).read_bytes()
        return Response(mp3, media_type="audio/mpeg")

    @app.post("/api/practice")
    async def complete_practice(token: BearerToken) -> SessionState:
        return sessions.complete_practice(token)

    @app.post("/api/answer")
    async def submit_answer(token: BearerToken, body: AnswerRequest) -> SessionState:
        return sessions.submit_answer(token, body)

    @app.post("/api/survey")
    async def submit_survey(token: BearerToken, body: SurveyRequest) -> SessionState:
        return sessions.submit_survey(token, body)

    @app.get("/owner/{resource}")
    def get_owner_resource(
        request: Request,
        resource: Literal["progress", "progress.json", "answers.json"],
        credentials: Annotated[HTTPBasicCredentials, Depends(HTTPBasic())],
    ) -> Response:
        expected_password = derive_owner_password(study)
        if not secrets.compare_digest(credentials.password.encode(), expected_password.encode()):
            raise HTTPException(401, "Wrong password.", {"WWW-Authenticate": "Basic"})
        data = read_study(study.directory)  # this thread needs its own connection
        if resource == "answers.json":
            return Response(serialize_archive(data), media_type="application/json")
        status = summarize_status(data, study.settings)
        if resource == "progress" and "text/html" in request.headers.get("Accept", ""):
            context = status | {"study_name": study.name, "now": datetime.now(UTC)}
            return HTMLResponse(render_template("crowd.web", "progress.html", **context))
        return JSONResponse(status)

    return app
