"""Telling the user, once for each place in the program, what the cache did or could not do."""

import warnings

from lazyset.errors import CacheWarning
from lazyset.plan.steps import Call

COSTLY_SECONDS = 2.0

PASS_TRUE = "If a row's result depends only on what the function is given, pass cache=True"
PASS_A_NAME = 'If a row\'s result depends only on what the function is given, name it: cache="some-name"'

_told: set[str] = set()


def notify(call: Call, message: str) -> None:
    if (text := f"The {call.verb} of {call.name} at {call.site} {message}") not in _told:
        _told.add(text)
        file, _, line = call.site.rpartition(":")
        warnings.warn_explicit(text, CacheWarning, file, int(line))
