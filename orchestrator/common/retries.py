"""Retries of storage operations after transient errors."""

import errno
import random
import time
from collections.abc import Callable

from data_adapters.common.progress import format_duration
from orchestrator.common.terminal import print_message

# `s3` reports its transient failures as EAGAIN. NFS reports a replaced file as ESTALE.
TRANSIENT_ERRNOS = {errno.EAGAIN, errno.ESTALE, errno.ETIMEDOUT}
OUTAGE_TIMEOUT_S = 3600
FIRST_ACCESS_TIMEOUT_S = 30  # shorter, because the address may be wrong
MAX_RETRY_DELAY_S = 10
OUTAGE_REPORT_INTERVAL_S = 15

_jitter = random.SystemRandom()  # leaves the seeded global generator unchanged


def call_with_retries[T](operation: Callable[[], T], timeout_s: float = OUTAGE_TIMEOUT_S) -> T:
    """Call the idempotent `operation`, with exponential backoff after transient errors.

    Raises:
        OSError: At once if the error is permanent, and after `timeout_s` if it is transient.
    """
    start_s = reported_s = time.monotonic()
    delay_s = 0.05
    while True:
        try:
            return operation()
        except OSError as error:
            now_s = time.monotonic()
            if error.errno not in TRANSIENT_ERRNOS or now_s - start_s >= timeout_s:
                raise
            if now_s - reported_s > OUTAGE_REPORT_INTERVAL_S:
                reported_s = now_s
                elapsed = format_duration(now_s - start_s)
                print_message(f"Storage has been unavailable for {elapsed}; retrying: {error}")
        time.sleep(delay_s * _jitter.uniform(0.5, 1))
        delay_s = min(2 * delay_s, MAX_RETRY_DELAY_S)
