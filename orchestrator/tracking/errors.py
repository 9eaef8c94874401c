"""Classification of MLflow's errors, which decides whether a request is repeated."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from http import HTTPStatus

from orchestrator.common.terminal import print_message

MAX_MESSAGE_CHARACTERS = 300


class ErrorKind(Enum):
    """Why a request to the tracking store failed."""

    UNAVAILABLE = auto()  # may succeed later
    DENIED = auto()  # needs other credentials or permissions
    REJECTED = auto()  # the same request always fails


def get_store_exceptions() -> tuple[type[Exception], ...]:
    """Return the exceptions of MLflow's client, its SQL store and its S3 artifact store."""
    from boto3.exceptions import Boto3Error
    from botocore.exceptions import BotoCoreError, ClientError
    from mlflow.exceptions import MlflowException
    from requests import RequestException
    from sqlalchemy.exc import SQLAlchemyError

    return (
        MlflowException,
        RequestException,
        SQLAlchemyError,
        Boto3Error,
        BotoCoreError,
        ClientError,
    )


def classify_error(error: Exception) -> ErrorKind:
    """Classify one of `get_store_exceptions()` by its HTTP status."""
    status = _get_http_status(error)
    if status in (HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        return ErrorKind.DENIED
    # A reverse proxy returns 404 while the server behind it restarts.
    retryable = HTTPStatus.NOT_FOUND, HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS
    if status >= HTTPStatus.INTERNAL_SERVER_ERROR or status in retryable:
        return ErrorKind.UNAVAILABLE
    return ErrorKind.REJECTED


def _get_http_status(error: Exception) -> int:
    from mlflow.exceptions import MlflowException
    from requests import HTTPError

    if isinstance(error, HTTPError) and error.response is not None:
        return error.response.status_code
    if isinstance(error, MlflowException):
        # MLflow maps a status that has no error code of its own, such as 413, to 500.
        match = re.search(r"failed with error code (\d{3}) !=", error.message)
        return int(match[1]) if match else error.get_http_status_code()
    return HTTPStatus.SERVICE_UNAVAILABLE


def format_error(error: Exception) -> str:
    """Return the message of `error` on one line, without the credentials of any URL in it."""
    text = re.sub(r"(?<=://)[^/\s]*@", "", " ".join(str(error).split()))
    return text[:MAX_MESSAGE_CHARACTERS]


def describe_failure(error: Exception, address: str) -> str:
    """Return the failure of the store at `address`, and the remedy if one is known."""
    match classify_error(error):
        case ErrorKind.DENIED:
            return (
                f"MLflow at {address} denies access ({format_error(error)}). Check "
                "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or ~/.mlflow/credentials, "
                "and that account's permission for the experiment"
            )
        case ErrorKind.REJECTED:
            return f"MLflow at {address} rejects a request ({format_error(error)})"
        case ErrorKind.UNAVAILABLE:
            return f"MLflow does not respond at {address} ({format_error(error)})"


@contextmanager
def skip_if_rejected(description: str) -> Iterator[None]:
    """Report and suppress a `REJECTED` error from logging `description`."""
    try:
        yield
    except get_store_exceptions() as error:
        if classify_error(error) is not ErrorKind.REJECTED:
            raise
        print_message(f"MLflow rejected {description}, which is not logged: {format_error(error)}")
