"""Single S3 requests through boto3, with their failures translated to `OSError`.

pyarrow's S3 reader requests the size and then a byte range, which truncates an object that is
rewritten in between. One `GetObject` request returns one complete version.
"""

import errno
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from http import HTTPStatus
from typing import Any

from botocore import exceptions
from pyarrow import fs

MAX_CONNECTIONS = 16
TRANSIENT_STATUSES = {HTTPStatus.REQUEST_TIMEOUT, HTTPStatus.TOO_MANY_REQUESTS}
TRANSIENT_CODES = {"RequestTimeout", "OperationAborted", "ConditionalRequestConflict"}
TRANSIENT_EXCEPTIONS = (
    exceptions.ConnectionError,
    exceptions.HTTPClientError,
    exceptions.IncompleteReadError,
    exceptions.CredentialRetrievalError,
)

_client_lock = threading.Lock()


@cache
def _create_client(endpoint_url: str | None) -> Any:
    import boto3  # slow to import, and a command with local directories does not need it
    from botocore.config import Config

    config = Config(
        retries={"total_max_attempts": 1},  # `call_with_retries` repeats whole operations
        connect_timeout=10,
        max_pool_connections=MAX_CONNECTIONS,
        # Some S3-compatible stores reject the optional checksums.
        request_checksum_calculation="when_required",
        response_checksum_validation="when_required",
    )
    region = os.environ.get("AWS_REGION")
    return boto3.Session().client("s3", region, endpoint_url=endpoint_url, config=config)


@contextmanager
def _open_request(path: str) -> Iterator[tuple[Any, str, str]]:
    """Yield the client, and the bucket and key of `path`, which is `BUCKET/KEY`.

    Raises:
        OSError: With `EAGAIN` if the request may succeed when repeated, `ENOENT` if the key or
            bucket is missing, `EACCES` if access is denied, and otherwise `EINVAL`.
    """
    bucket, _, key = path.partition("/")
    try:
        with _client_lock:
            client = _create_client(os.environ.get("AWS_ENDPOINT_URL") or None)
        yield client, bucket, key
    except (exceptions.BotoCoreError, exceptions.ClientError) as error:
        raise OSError(_get_errno(error), str(error), f"s3://{path}") from None


def _get_errno(error: Exception) -> int:
    if not isinstance(error, exceptions.ClientError):
        return errno.EAGAIN if isinstance(error, TRANSIENT_EXCEPTIONS) else errno.EINVAL
    status = error.response["ResponseMetadata"]["HTTPStatusCode"]
    if (
        (status >= HTTPStatus.INTERNAL_SERVER_ERROR and status != HTTPStatus.NOT_IMPLEMENTED)
        or status in TRANSIENT_STATUSES
        or error.response.get("Error", {}).get("Code") in TRANSIENT_CODES
    ):
        return errno.EAGAIN
    return {403: errno.EACCES, 404: errno.ENOENT}.get(status, errno.EINVAL)


def read_object(path: str) -> bytes:
    """Return one complete version of the object at `path`."""
    with _open_request(path) as (client, bucket, key):
        return client.get_object(Bucket=bucket, Key=key)["Body"].read()


def write_object(path: str, content: bytes) -> None:
    """Replace the object at `path` atomically."""
    with _open_request(path) as (client, bucket, key):
        client.put_object(Bucket=bucket, Key=key, Body=content)


def delete_object(path: str) -> None:
    """Delete the object at `path`, if it exists."""
    with _open_request(path) as (client, bucket, key):
        client.delete_object(Bucket=bucket, Key=key)


def path_exists(path: str) -> bool:
    """Return whether `path` is a bucket, an object, or a directory that contains an object."""
    # Listings, because the response to `HeadObject` has no body that could name a transient error.
    with suppress(FileNotFoundError), _open_request(path) as (client, bucket, key):

        def get_first_key(prefix: str) -> str | None:
            page = client.list_objects_v2(Bucket=bucket, Prefix=prefix, MaxKeys=1)
            return next((item["Key"] for item in page.get("Contents", ())), None)

        first_key = get_first_key(key)
        return not key or first_key == key or bool(first_key and get_first_key(f"{key}/"))
    return False


def list_objects(path: str) -> list[fs.FileInfo]:
    """Return the path, size and modification time of every object below the directory `path`."""
    with _open_request(path) as (client, bucket, key):
        pages = client.get_paginator("list_objects_v2").paginate(
            Bucket=bucket, Prefix=key and f"{key}/"
        )
        return [
            fs.FileInfo(
                f"{bucket}/{item['Key']}",
                fs.FileType.File,
                size=item["Size"],
                mtime_ns=round(item["LastModified"].timestamp() * 1000) * 10**6,
            )
            for page in pages
            for item in page.get("Contents", ())
            if not item["Key"].endswith("/")
        ]
