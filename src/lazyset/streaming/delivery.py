"""Handing a stream's rows to its reader, and knowing exactly how many it has had."""

from collections.abc import Callable, Iterable, Iterator
from operator import length_hint
from typing import Any

from lazyset.streaming.batch import State, StreamBatch


class Delivery:
    """Counts the rows delivered by asking a list's iterator what it has left, which adds no cost to a row."""

    def __init__(self, state: State) -> None:
        self._initial = state
        self._latest: tuple[StreamBatch | None, StreamBatch | None, Iterator[Any]] = None, None, iter(())
        self.was_asked = self.exhausted = False

    def rows(self, batches: Iterable[StreamBatch], present: Callable[[StreamBatch], list[Any]]) -> Iterator[Any]:
        previous, self.was_asked = None, True
        for batch in batches:
            for window in batch.windows():
                rows = iter(present(window))
                self._latest, previous = (previous, window, rows), window
                yield from rows
        self.exhausted = True

    def whole(self, batches: Iterable[StreamBatch], present: Callable[[StreamBatch], Any]) -> Iterator[Any]:
        self.was_asked = True
        for batch in batches:
            presented = present(batch)
            self._latest = None, batch, iter(())
            yield presented
        self.exhausted = True

    @property
    def state(self) -> State:
        previous, current, rows = self._latest
        if current and (count := current.length - length_hint(rows)):
            return current.state_after(count)
        return previous.state_after(previous.length) if previous else self._initial
