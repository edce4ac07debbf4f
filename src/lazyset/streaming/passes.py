"""A stream's changing part: its epoch, a loaded state, and how far its latest pass has come."""

import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any
from weakref import WeakSet

from lazyset.errors import StateError
from lazyset.plan.node import Node
from lazyset.plan.steps import Call
from lazyset.runtime.forks import Stage, before_fork
from lazyset.streaming import saved_state
from lazyset.streaming.batch import FailedRow, State, StreamBatch
from lazyset.streaming.board import Board, new_board
from lazyset.streaming.course import Course, course_for
from lazyset.streaming.delivery import Delivery
from lazyset.streaming.depth import make_room_for
from lazyset.streaming.lanes import Lane, Seat
from lazyset.streaming.loader_workers import current_worker, is_spawning
from lazyset.streaming.run import Pass

_alive: WeakSet["Passes"] = WeakSet()


class Passes:
    def __init__(self, plan: Node) -> None:
        make_room_for(plan)
        self._plan, self._epoch = plan, 0
        self._loaded: list[Course] | None = None
        self._loaded_for: Seat | None = None
        """The worker that loaded a state of its own."""
        self._latest: tuple[Course, Delivery, Seat] | None = None
        self.failures: dict[Call, list[FailedRow]] | None = None
        """For each function with `on_error`, the rows on which it has failed in the latest pass, if one has begun."""
        self._later_epoch: int | None = None
        """An epoch that was set before an earlier epoch's state was loaded, as torchdata's loader does it."""
        self._board: Board | None = None
        self._epoch_serial = self._load_serial = 0
        self._owner = os.getpid()
        _alive.add(self)

    def __getstate__(self) -> dict[str, Any]:
        self._catch_up()
        if is_spawning():
            self._share()
            return vars(self) | {"_latest": None, "failures": None}
        return vars(self) | {"_latest": None, "failures": None, "_board": None, "_owner": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _owner=state["_owner"] or os.getpid())
        make_room_for(self._plan)
        _alive.add(self)

    @property
    def epoch(self) -> int:
        self._catch_up()
        return self._epoch

    def set_epoch(self, epoch: int) -> None:
        self._catch_up()
        if epoch != self._epoch:
            self._set_loaded(None)
        self._later_epoch = None
        self._announce_epoch(epoch)

    @property
    def is_resuming(self) -> bool:
        is_claimed = self._is_owner and self._board and self._board.claimed_among
        return self._loaded is not None and not (is_claimed or self._is_spent)

    @property
    def _is_spent(self) -> bool:
        """Tells whether a pass has reached its end. One that only looked at the first rows leaves a state in place."""
        return self._latest is not None and self._latest[1].exhausted

    def begin(self) -> tuple[Delivery, Iterator[StreamBatch]]:
        self._catch_up()
        if self._loaded is not None and self._latest and not self.delivery.was_asked:
            self._set_loaded(None)  # torchdata begins a pass at a finished epoch's state, and drops it for the next.
        if self._later_epoch is not None and self._loaded is None:
            self.set_epoch(self._later_epoch)
        worker = current_worker()
        board = self._board if worker and not self._is_owner else None
        missed = bool(board and worker and not self._take_part(board, worker))
        course = self.next_course(worker or Seat())
        if worker or not self.is_resuming:
            self._set_loaded(None)
        self._latest = course, Delivery(course.position), worker or Seat()
        node = course.build(self._plan, self._epoch)
        run = Pass(node, self._epoch)
        self.failures = run.failures
        return self._latest[1], _refusal() if missed else run.batches(node, course.position)

    def next_course(self, worker: Seat) -> Course:
        """Returns where a worker's next pass would begin."""
        if self._loaded is None or not self.is_resuming:
            return Course.fresh(self._plan, self._epoch, Lane.of(self._plan, worker))
        return (
            self._loaded[0] if self._loaded_for == worker else course_for(worker, self._loaded, self._plan, self._epoch)
        )

    @property
    def delivery(self) -> Delivery:
        """Returns the delivery of the latest pass."""
        assert self._latest is not None
        return self._latest[1]

    def save(self) -> State:
        self._catch_up()
        if self._is_owner and self._board and self._board.workers_read:
            warnings.warn(
                "DataLoader workers read copies of this stream, so its own state does not count their rows. "
                "Use lazyset.loader.DataLoader, and save the loader's state_dict().",
                stacklevel=4,
            )
        if self._latest:
            return self.saved(replace(self._latest[0], position=self.delivery.state), self._latest[2], self._epoch)
        worker = current_worker() or Seat()
        return self.saved(self.next_course(worker), worker, self._epoch)

    def saved(self, course: Course, worker: Seat, epoch: int) -> State:
        return saved_state.save(self._description, epoch, worker, course)

    def load(self, saved: Any, strict: bool) -> None:
        """Loads one reader's own state, or a list of the states of all the old readers."""
        if isinstance(saved, list | tuple):
            self._adopt(saved_state.load_all(self._plan, self._description, saved, strict))
            return
        loaded = saved_state.load_own(self._plan, self._description, [saved], strict)
        theirs = Seat(saved["worker"], saved["num_workers"])
        if theirs.among > 1 and theirs != current_worker():
            raise StateError(
                f"The state is of worker {theirs.number} of {theirs.among} alone. Load a list of all workers' states, "
                "or use lazyset.loader.DataLoader, whose state fits any num_workers."
            )
        self._adopt(loaded)
        self._loaded_for = theirs if theirs.among > 1 else None

    def load_workers(self, saved: Sequence[Any], strict: bool) -> None:
        """Loads the states of this rank's workers."""
        loaded = saved_state.load_own(self._plan, self._description, saved, strict)
        saved_state.require_all_workers(saved)
        self._adopt(loaded)

    @cached_property
    def _description(self) -> State:
        return saved_state.describe_plan(self._plan)

    @property
    def _is_owner(self) -> bool:
        return self._owner == os.getpid()

    def _adopt(self, loaded: saved_state.Loaded) -> None:
        self._catch_up()
        self._set_loaded(loaded.courses)
        self._later_epoch = self._epoch if self._epoch > loaded.epoch else self._later_epoch
        self._announce_epoch(loaded.epoch)

    def _set_loaded(self, courses: list[Course] | None) -> None:
        self._loaded, self._loaded_for, self._latest = courses, None, None
        if self._is_owner:
            self._load_serial += 1
            if self._board:
                self._board.announce_load(self._load_serial if courses else 0)
        elif courses is not None:
            self._load_serial = -1  # Loaded here, so no other process has a claim on it.

    def _announce_epoch(self, epoch: int) -> None:
        self._epoch = epoch
        if self._is_owner:
            self._epoch_serial += 1
            if self._board:
                self._board.epoch, self._board.epoch_serial = epoch, self._epoch_serial

    def _catch_up(self) -> None:
        """Drops a state that a whole pass has spent, and brings a worker's copy up to the parent's epoch."""
        if self._loaded is not None and self._is_spent:
            latest = self._latest
            self._set_loaded(None)
            self._latest = latest
        board = self._board
        if board and not self._is_owner and current_worker() and board.epoch_serial != self._epoch_serial:
            if board.epoch != self._epoch:
                self._set_loaded(None)
            self._epoch, self._epoch_serial, self._later_epoch = board.epoch, board.epoch_serial, None

    def _take_part(self, board: Board, worker: Seat) -> bool:
        """Claims this worker's share of a loaded state. Returns False if the parent has one that never got here."""
        board.workers_read = True
        if self._loaded is not None and self._load_serial < 0:
            return True
        if board.load_serial not in (0, self._load_serial) and not board.claimed_among:
            return False
        if self._loaded is not None and not board.claim(worker):
            self._loaded = None
        return True

    def _share(self) -> None:
        if self._board is None and self._is_owner:
            board = self._board = new_board()
            board.epoch, board.epoch_serial = self._epoch, self._epoch_serial
            board.announce_load(self._load_serial if self._loaded else 0)


def _refusal() -> Iterator[StreamBatch]:
    """Raises `StateError` at the first row, since an error from `iter` kills a persistent worker and is lost."""
    yield from ()
    raise StateError(
        "A state was loaded after these persistent workers had started, and cannot reach them. "
        "Make a new DataLoader, or use lazyset.loader.DataLoader."
    )


def _before_fork() -> None:
    if "torch.utils.data" in sys.modules:
        for passes in list(_alive):
            passes._catch_up()
            passes._share()


before_fork(Stage.SHARE_RESULTS, _before_fork)
