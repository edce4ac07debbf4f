"""Going through an archive's files: in runs where that pays, and otherwise one by one."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import TypeAlias

from lazyset.io.fs.tar.headers import (
    BLOCK,
    CUT_OFF,
    FILES,
    FOLDER,
    KIND,
    LINKS,
    LONG_NAME,
    PAX,
    TarError,
    checked_size,
    name_of,
    names_a_file,
    not_stored_whole,
    read_extension,
)
from lazyset.io.fs.tar.members import Member, Members
from lazyset.io.fs.tar.runs import read_run
from lazyset.io.fs.tar.window import SMALL_BYTES, Window

Kept: TypeAlias = deque[tuple[int, memoryview]]
"""Stretches of an archive, each with its offset."""

# Looking for a run has a fixed cost. After each that is too short to repay it, twice as many members are read singly.
_SHORTEST_RUN, _LONGEST_PAUSE = 32, 16_384
_ZEROS = bytes(BLOCK)


class Walk:
    """Yields single files and runs, each with about the bytes that it takes to read.

    `kept` is for a stream that cannot seek: the content of the `wanted` names is put there as it passes.
    """

    def __init__(self, window: Window, wanted: Callable[[str], bool] | None, kept: Kept | None) -> None:
        self._window, self._wanted, self._kept = window, wanted, kept
        self._pause, self._next_pause = 0, _SHORTEST_RUN

    def __iter__(self) -> Iterator[tuple[Member | Members, int]]:
        window, ended = self._window, False
        while window.holds(BLOCK):
            if self._pause <= 0 and window.typical_size <= SMALL_BYTES:
                yield from self._run()
            if ended := window.data.startswith(_ZEROS, window.at):
                window.at += BLOCK  # Another archive may follow, where several were joined end to end.
            elif file := self._single():
                yield file
        if not ended or window.data[window.at :].strip(b"\0"):
            raise TarError(CUT_OFF if window.base or window.data else "the file is empty")

    def _run(self) -> Iterator[tuple[Members, int]]:
        """Yields the run that begins here, if one does, and leaves the window at a whole block."""
        window = self._window
        if not window.data[window.at] or len(window.data) - window.at <= _SHORTEST_RUN * BLOCK:
            return
        offset, ahead = window.base + window.at, memoryview(window.data)[window.at :]
        run, length = read_run(ahead, offset)
        window.at += length
        if len(run) >= _SHORTEST_RUN:
            window.typical_size, self._next_pause = length // len(run), _SHORTEST_RUN
        else:
            self._pause, self._next_pause = self._next_pause, min(2 * self._next_pause, _LONGEST_PAUSE)
        if run:
            if self._kept is not None:
                self._kept.append((offset, ahead[:length]))
            yield run, length

    def _single(self) -> tuple[Member, int] | None:
        """Passes the next member, and returns it with the bytes that it takes to read, or None if it is no file."""
        window = self._window
        offset = window.base + window.at
        path, size = self._headers()
        start = window.base + window.at
        self._pause -= 1
        window.typical_size += (size - window.typical_size) // 32
        if not names_a_file(path):
            window.skip(size)
            return None
        is_wanted = self._wanted is None or self._wanted(path)
        if is_wanted and self._kept is not None:
            self._kept.append((start, window.take(size)))
        else:
            window.skip(size)
        passed, to_read = window.base + window.at - offset, size if is_wanted else 0
        return (path, offset, start, start + size), len(path) + (to_read if self._kept is None else passed)

    def _headers(self) -> tuple[str, int]:
        """Passes the next member's headers, and returns its path and its size. Only a file has a path."""
        window, given_path, given_size = self._window, None, None
        while True:
            header = window.header()
            size, kind = checked_size(header), header[KIND]
            if kind in FILES:
                return given_path or name_of(header), size if given_size is None else given_size
            if kind in LINKS:
                raise not_stored_whole(repr(given_path or name_of(header)))
            if kind not in (LONG_NAME, PAX):
                return "", 0 if kind == FOLDER else size  # Some programs give a folder a size, but no content.
            extension = read_extension(kind, bytes(window.take(size)))
            given_path = given_path if extension.path is None else extension.path
            given_size = given_size if extension.size is None else extension.size
