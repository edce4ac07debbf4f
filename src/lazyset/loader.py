"""A torch `DataLoader` for streams, whose state fits any number of workers and ranks. Importing this imports torch."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from lazyset.api.stream import IterableDataset
from lazyset.errors import StateError
from lazyset.extras import require
from lazyset.options import options_of, require_options
from lazyset.streaming.batch import State
from lazyset.streaming.course import Course
from lazyset.streaming.delivery import Delivery
from lazyset.streaming.lanes import Seat

if TYPE_CHECKING:
    from torch.utils import data
else:
    data = require("torch.utils.data", "torch")

VERSION = 1


class DataLoader(data.DataLoader[Any]):
    """A loader that takes torch's arguments. Its state counts the batches delivered, not those that are prepared."""

    def __init__(self, dataset: IterableDataset, *args: Any, **kwargs: Any) -> None:
        if not isinstance(dataset, IterableDataset):
            raise TypeError(f"This loader takes a stream, not a {type(dataset).__name__}. Call to_iterable_dataset.")
        require_options(kwargs, options_of(data.DataLoader.__init__))
        super().__init__(dataset, *args, **kwargs)  # type: ignore[arg-type]
        self._passes = dataset._passes
        self._progress: _Progress | None = None

    def __iter__(self) -> Iterator[Any]:  # type: ignore[override]
        progress = self._progress = self._upcoming()
        reporting = self.collate_fn = _Reporting(self.collate_fn, self.dataset)
        try:
            reports = super().__iter__()
        finally:
            self.collate_fn = reporting.collate
        if not self.num_workers:  # Someone else may begin a pass over the stream while this one lasts.
            reporting.delivery = self._passes.delivery
        return _Batches(reports, progress)

    def state_dict(self) -> State:
        """Returns JSON with a state for each worker. The one whose turn is next comes first."""
        progress = self._progress
        if progress is None or progress.epoch != self._passes.epoch:
            progress = self._upcoming()
        courses = progress.in_turn()
        states = [self._passes.saved(course, Seat(n, len(courses)), progress.epoch) for n, course in enumerate(courses)]
        return {"version": VERSION, "workers": states}

    def load_state_dict(self, state_dict: State | list[State], *, strict: bool = True) -> None:
        """Loads this rank's own state, or a list with that of every old rank. The next pass begins there."""
        if isinstance(state_dict, list | tuple):
            self._passes.load([worker for state in state_dict for worker in _workers_in(state)], strict)
        else:
            self._passes.load_workers(_workers_in(state_dict), strict)
        # Persistent workers hold copies from before, and end when their iterator goes.
        self._progress = self._iterator = None

    def _upcoming(self) -> "_Progress":
        count = max(1, self.num_workers)
        courses = [self._passes.next_course(Seat(index, count)) for index in range(count)]
        return _Progress(self._passes.epoch, courses, [None] * count)


@dataclass
class _Report:
    """A batch, and where its worker was once it had made it."""

    batch: Any
    worker: int
    position: str

    def pin_memory(self) -> "_Report":
        return replace(self, batch=data._utils.pin_memory.pin_memory(self.batch))  # type: ignore[no-untyped-call]


@dataclass
class _Reporting:
    collate: Callable[[Any], Any]
    stream: Any
    delivery: Delivery | None = None

    def __call__(self, rows: Any) -> _Report:
        info = data.get_worker_info()
        return _Report(
            self.collate(rows),
            info.id if info else 0,
            json.dumps((self.delivery or self.stream._passes.delivery).state),
        )


@dataclass
class _Progress:
    epoch: int
    courses: list[Course]
    positions: list[str | None]
    turn: int = 0

    def in_turn(self) -> list[Course]:
        courses = [
            course if position is None else replace(course, position=json.loads(position))
            for course, position in zip(self.courses, self.positions, strict=True)
        ]
        return courses[self.turn :] + courses[: self.turn]


@dataclass
class _Batches(Iterator[Any]):
    """An iterator over the batches that records progress. It is not a generator, which one failed batch would end."""

    reports: Iterator[_Report]
    progress: _Progress

    def __next__(self) -> Any:
        report = next(self.reports)
        self.progress.positions[report.worker], self.progress.turn = report.position, report.worker + 1
        return report.batch


def _workers_in(state: object) -> list[Any]:
    if isinstance(state, Mapping) and "examples_iterable" in state:
        return [state]  # A stream's own.
    if not isinstance(state, Mapping) or "version" not in state or not isinstance(state.get("workers"), list):
        raise StateError("This is not a state from the state_dict() of a lazyset loader or stream.")
    if state["version"] != VERSION:
        raise StateError(
            f"The loader's state has version {state['version']!r}, and this lazyset reads {VERSION}. Upgrade lazyset."
        )
    return state["workers"]
