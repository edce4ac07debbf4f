"""Counting the rows on which a function fails, so that a broken function is not taken for bad data."""

import warnings
from collections import Counter

from lazyset.errors import DataWarning
from lazyset.plan.steps import Call

_MOST_FAILING = 0.9
_ROWS_BEFORE_GIVING_UP = 10_000
_MOST_SHOWN = 200


class Tally:
    def __init__(self, call: Call) -> None:
        self._call, self.rows = call, 0
        self._kinds: Counter[str] = Counter()
        self._first = ""
        self.first_error: Exception | None = None

    def add_failure(self, row: int, text: str) -> None:
        self._first = self._first or f"row {row}, with {text[:_MOST_SHOWN]!r}"
        self._kinds[text.partition(":")[0]] += 1

    def check(self) -> None:
        """Raises if the function has had many rows, and has failed on them all."""
        if self._kinds.total() >= self.rows >= _ROWS_BEFORE_GIVING_UP:
            raise self._broken()

    def finish(self, *, is_whole: bool = True) -> None:
        """Raises if nearly all of a whole input's rows have failed, and otherwise warns of any that have."""
        if is_whole and self._kinds.total() > _MOST_FAILING * self.rows:
            raise self._broken()
        if self._kinds:
            fate = "are null" if self._call.on_error == "null" and self._call.verb == "map" else "were skipped"
            file, _, line = self._call.site.rpartition(":")
            message = f"{self._summary()} Those rows {fate}, and errors() lists them."
            warnings.warn_explicit(message, DataWarning, file, int(line))

    def _summary(self) -> str:
        kinds = ", ".join(f"{count:,} {kind}" for kind, count in self._kinds.most_common(3))
        return (
            f"The {self._call.verb} of {self._call.name} failed on {self._kinds.total():,} of {self.rows:,} rows "
            f"({kinds}). The first was {self._first}."
        )

    def _broken(self) -> Exception:
        error = self.first_error or RuntimeError("Nearly every row failed.")
        error.add_note(f"{self._summary()} So many point to a fault of the function's, which on_error does not hide.")
        return error
