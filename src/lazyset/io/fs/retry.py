"""The one place where a remote request is tried again, and where its failure becomes one of lazyset's errors."""

import errno
import random
import re
import ssl
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

from lazyset.config import settings
from lazyset.errors import AccessError, DataFilesNotFoundError, LazysetError, RemoteError, UnreachableError

T = TypeVar("T")

_LONGEST_BACKOFF, _LONGEST_ASKED_WAIT, _QUIET_WAIT = 30.0, 600.0, 10.0
_TRANSIENT_STATUSES = (408, 425, 429, 500, 502, 503, 504)
_TRANSIENT_ERRNOS = (errno.EBUSY, errno.EAGAIN, errno.ETIMEDOUT, errno.ENETUNREACH, errno.EHOSTUNREACH)
# Python's, httpx's, botocore's and aiohttp's. They go by name, since the libraries may be absent.
_TRANSIENT_CLASSES = frozenset(
    "ConnectionError TimeoutError NetworkError TimeoutException RemoteProtocolError HTTPClientError "
    "ClientConnectionError ClientPayloadError".split()
)

_jitter = random.Random()  # Separate, so that a retry does not move the user's random numbers.


def retried(action: Callable[[], T], what: object, *, patient: bool = True) -> T:
    """Returns the action's result, after as many tries as the settings allow. Unless `patient`, it is tried twice."""
    attempt = 0
    while True:
        try:
            return action()
        except LazysetError:
            raise
        except Exception as error:
            if not is_transient(error):
                raise _lasting(error, str(what)) from None
            if attempt >= settings.retries or (not patient and (attempt or _asked_wait(error))):
                raise UnreachableError(
                    f"{str(what)!r} failed {attempt + 1} times, last with {describe(error)}. "
                    "Check the connection, or raise lazyset.settings.retries."
                ) from None
            wait_after(error, attempt, what)
        attempt += 1


def wait_after(error: Exception, attempt: int, what: object) -> None:
    """Waits for as long as the server asks, or else the longer the more attempts have failed."""
    if (asked := _asked_wait(error)) > _QUIET_WAIT:
        warnings.warn(f"The server of {str(what)!r} asks for a wait of {asked:.0f} s.", RuntimeWarning, stacklevel=2)
    time.sleep(max(asked, min(settings.retry_wait * 2**attempt, _LONGEST_BACKOFF) * _jitter.uniform(0.5, 1)))


def is_transient(error: BaseException) -> bool:
    """Tells whether the same request may succeed later."""
    if (status := status_of(error)) is not None:
        return status in _TRANSIENT_STATUSES
    if _has_bad_certificate(error):
        return False
    classes = {kind.__name__ for kind in type(error).__mro__}
    return getattr(error, "errno", None) in _TRANSIENT_ERRNOS or not classes.isdisjoint(_TRANSIENT_CLASSES)


def response_of(error: BaseException) -> Any:
    """Returns the server's answer behind an error, or None."""
    return getattr(error, "response", None) or getattr(error.__cause__, "response", None)


def status_of(error: BaseException) -> int | None:
    """Returns the HTTP status behind an error, if there is one."""
    if isinstance(response := response_of(error), dict):  # botocore's
        return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
    return getattr(response, "status_code", None)


def describe(error: BaseException) -> str:
    """Returns a few words about an error. A URL in them loses its password and its query, which may be secrets."""
    if (status := status_of(error)) is not None:
        return f"status {status}"
    text = re.sub(r"(\w+://)(?:[^/\s]*@)?([^?\s]*)\S*", r"\1\2", str(error))
    return f"{type(error).__name__}: {text}".rstrip(". :")


def _lasting(error: Exception, what: str) -> Exception:
    """Returns the error to raise. It must be lazyset's own, or a reader would take the file for damaged."""
    if isinstance(error, FileNotFoundError):
        return DataFilesNotFoundError(f"There is nothing at {what!r}. Check the URL.")
    if isinstance(error, PermissionError):
        return AccessError(f"{what!r} was refused with {describe(error)}. Check the credentials in storage_options.")
    if isinstance(error, OSError) or type(error).__module__.startswith("httpx"):
        return RemoteError(f"{what!r} failed with {describe(error)}. Trying again would not help.")
    return error


def _has_bad_certificate(error: BaseException | None) -> bool:
    while error is not None and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None


def _asked_wait(error: Exception) -> float:
    """Returns the seconds that the server asks for, in the Hub's `RateLimit` or in `Retry-After`."""
    headers, waits = getattr(getattr(error, "response", None), "headers", {}), [0.0]
    if spent := re.search(r"\br=0\s*;\s*t=(\d+)", headers.get("ratelimit", "")):
        waits.append(int(spent[1]) + 0.5)  # It is rounded down.
    with suppress(ValueError):
        after = headers.get("retry-after", "")
        waits.append(int(after) if after.isdigit() else parsedate_to_datetime(after).timestamp() - time.time())
    return min(max(waits), _LONGEST_ASKED_WAIT)
