"""Finding a call among millions by the identity of its arguments, in 24 bytes for each."""

from typing import NamedTuple

import numpy as np

from lazyset.features.arrays import Integers

ABSENT = -1


class _Sorted(NamedTuple):
    identities: np.ndarray
    call_ids: Integers


class CallIndex:
    """A few sorted arrays, each at most half as long as the one before, so that adding stays cheap."""

    def __init__(self) -> None:
        self._levels: list[_Sorted] = []

    def add(self, identities: np.ndarray, call_ids: Integers) -> None:
        """Adds calls. Of equal identities the first counts, and these count before any that were added earlier."""
        while self._levels and len(self._levels[-1].call_ids) < 2 * len(call_ids):
            older = self._levels.pop()
            identities, call_ids = np.append(identities, older.identities), np.append(call_ids, older.call_ids)
        order = np.argsort(identities, kind="stable")
        self._levels.append(_Sorted(identities[order], call_ids[order]))

    def find(self, identities: np.ndarray) -> Integers:
        """Returns the id of the call with each identity, or `ABSENT`."""
        found = np.full(len(identities), ABSENT)
        for level in self._levels:
            at = np.searchsorted(level.identities, identities).clip(max=len(level.call_ids) - 1)
            found = np.where(level.identities[at] == identities, level.call_ids[at], found)
        return found
