"""Handing a stream's rows to its reader, and knowing exactly how many it has had."""

from collections.abc import Callable, Iterable, Iterator
from operator import length_hint
from typing import Any

from lazyset.streaming.batch import Chunk, State


class Delivery:
    """Counts by asking a list's iterator what it has left, which costs a row nothing."""

    def __init__(self, state: State) -> None:
        self._initial = state
        self._latest: tuple[Chunk | None, Chunk | None, Iterator[Any]] = None, None, iter(())
        self.exhausted = False

    def rows(self, chunks: Iterable[Chunk], present: Callable[[Chunk], list[Any]]) -> Iterator[Any]:
        previous = None
        for chunk in chunks:
            for window in chunk.windows():
                rows = iter(present(window))
                self._latest, previous = (previous, window, rows), window
                yield from rows
        self.exhausted = True

    def whole(self, chunks: Iterable[Chunk], present: Callable[[Chunk], Any]) -> Iterator[Any]:
        for chunk in chunks:
            batch = present(chunk)
            self._latest = None, chunk, iter(())
            yield batch
        self.exhausted = True

    @property
    def state(self) -> State:
        previous, current, rows = self._latest
        if current and (count := current.length - length_hint(rows)):
            return current.state_after(count)
        return previous.state_after(previous.length) if previous else self._initial
