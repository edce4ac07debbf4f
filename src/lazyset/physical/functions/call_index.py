"""Finding a call among millions by the identity of its arguments, in 24 bytes for each."""

from typing import NamedTuple

import numpy as np

from lazyset.features.arrays import Integers

ABSENT = -1


class _Sorted(NamedTuple):
    identities: np.ndarray
    places: Integers


class CallIndex:
    """A few sorted arrays, each at most half as long as the one before, so that adding stays cheap."""

    def __init__(self) -> None:
        self._levels: list[_Sorted] = []

    def add(self, identities: np.ndarray, places: Integers) -> None:
        """Of equal identities the first counts, and these count before any that were added earlier."""
        while self._levels and len(self._levels[-1].places) < 2 * len(places):
            older = self._levels.pop()
            identities, places = np.append(identities, older.identities), np.append(places, older.places)
        order = np.argsort(identities, kind="stable")
        self._levels.append(_Sorted(identities[order], places[order]))

    def find(self, identities: np.ndarray) -> Integers:
        """Returns the place of each, or `ABSENT`."""
        found = np.full(len(identities), ABSENT)
        for level in self._levels:
            at = np.searchsorted(level.identities, identities).clip(max=len(level.places) - 1)
            found = np.where(level.identities[at] == identities, level.places[at], found)
        return found
