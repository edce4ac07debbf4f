"""A few numbers in shared memory, through which a stream and its copies in DataLoader workers keep in touch."""

import ctypes
from multiprocessing.reduction import ForkingPickler
from multiprocessing.sharedctypes import RawValue, reduce_ctype  # type: ignore[attr-defined]

from lazyset.streaming.lanes import Seat

_MOST_WORKERS = 1024


class Board(ctypes.Structure):
    """The shared numbers. The parent writes the first three fields, and the workers the others."""

    _fields_ = (
        ("epoch", ctypes.c_int64),
        ("epoch_serial", ctypes.c_int64),
        ("load_serial", ctypes.c_int64),
        ("workers_read", ctypes.c_bool),
        ("claimed_among", ctypes.c_int64),
        ("claimed", ctypes.c_bool * _MOST_WORKERS),
    )

    def announce_load(self, serial: int) -> None:
        self.load_serial, self.claimed_among, self.workers_read = serial, 0, False
        ctypes.memset(self.claimed, 0, _MOST_WORKERS)

    def claim(self, worker: Seat) -> bool:
        """Claims this worker's share of the loaded state, and tells whether it was still unused."""
        if self.claimed[worker.number] or self.claimed_among not in (0, worker.among):
            return False
        self.claimed[worker.number], self.claimed_among = True, worker.among
        return True


def new_board() -> Board:
    return RawValue(Board)


# `RawValue` would do this, but a board is made while a worker's pickler runs, which knows only earlier reducers.
ForkingPickler.register(Board, reduce_ctype)
