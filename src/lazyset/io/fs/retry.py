"""Trying a remote read again, for as long as the failure may pass."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from lazyset.config import settings
from lazyset.errors import LazysetError, RemoteError

T = TypeVar("T")

_LONGEST_WAIT = 30.0
_LASTING = (LazysetError, FileNotFoundError, PermissionError, IsADirectoryError, ValueError, TypeError, ImportError)
_PASSING_STATUSES = (408, 425, 429)

_jitter = random.Random()  # Separate, so that a retry does not move the user's random numbers.


def retried(action: Callable[[], T], what: object, describe: Callable[[Exception], str] = str) -> T:
    attempt = 0
    while True:
        try:
            return action()
        except Exception as error:
            if not _may_pass(error):
                raise
            if attempt >= settings.retries:
                raise RemoteError(
                    f"Reading {str(what)!r} failed {attempt + 1} times, last with {type(error).__name__}: "
                    f"{describe(error).rstrip('.')}. Check the connection, or raise lazyset.settings.retries."
                ) from None
            backoff = min(settings.retry_wait * 2**attempt, _LONGEST_WAIT) * _jitter.uniform(0.5, 1)
            time.sleep(max(_asked_wait(error), backoff))
        attempt += 1


def _may_pass(error: Exception) -> bool:
    status = getattr(getattr(error, "response", None), "status_code", None)
    if status is not None:
        return status >= 500 or status in _PASSING_STATUSES
    return not isinstance(error, _LASTING) and not any(
        word in type(error).__name__ for word in ("Offline", "Credential")
    )


def _asked_wait(error: Exception) -> float:
    asked = str(getattr(getattr(error, "response", None), "headers", {}).get("retry-after", ""))
    return min(float(asked), 10 * _LONGEST_WAIT) if asked.isdigit() else 0.0
