"""Replacing several files of a folder as one step, and reading a folder in which that step was cut short.

The files are written in a hidden folder. One rename then puts a list of them in place, and from that moment they are
the folder's content: they move to their names, and until the last has, a reader follows the list.
"""

import json
import os
import posixpath
import random
import re
import shutil
import sys
import time
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from lazyset.config import settings
from lazyset.io.discovery.locate import Folder, require_inside
from lazyset.io.fs.files import DataFile
from lazyset.store.atomic import atomic_file, keep_readable
from lazyset.store.file_systems import make_folder, names_in

_LIST = ".pending.json"
_DRAFT = re.compile(r"\.[0-9a-f]{32}\.draft")
_CLAIM = re.compile(r"\.[0-9a-f]{32}\.claim")
_CLAIM_ATTEMPTS = 5


class Draft:
    """New files for `folder`. Write them in `path`, and `add` each under its name."""

    def __init__(self, folder: str, fs: Any = None, *, beside: bool = True) -> None:
        self.folder, self.fs = folder.rstrip("/") if fs else os.path.realpath(folder), fs
        # Programs take a folder that exists for a finished one, so a new one is made beside its place.
        self._beside = beside and not fs and not os.path.exists(self.folder)
        self._name = f".{uuid.uuid4().hex}.draft"
        self.path = posixpath.join(os.path.dirname(self.folder) if self._beside else self.folder, self._name)
        self._files: dict[str, str] = {}
        self._kept: list[str] = []
        self._listed = self._has_turn = False
        self._stack = ExitStack()

    def __enter__(self) -> "Draft":
        make_folder(self.path, self.fs)
        if not self.fs:
            self._stack.enter_context(_locked(self.path, wait=True))
            _sweep(os.path.dirname(self.path))
        return self

    def __exit__(self, *exception: object) -> None:
        with self._stack:
            if not self._listed:
                _discard(self.path, self.fs)

    def add(self, name: str, written: str) -> None:
        """Records that the file `written` is to become `name`. Files get their names in the order added."""
        self._files[name] = written

    def keep(self, name: str) -> None:
        """Records that the folder's file `name` stays part of its content."""
        self._kept.append(name)

    @contextmanager
    def turn(self, *, alone: bool = False) -> Iterator[None]:
        """Makes other writers to the folder wait. Where there are no locks, `alone` asks for a claim instead."""
        with ExitStack() as stack:
            if not self._has_turn:
                if not (not self.fs and stack.enter_context(_locked(self.folder, wait=True))) and alone:
                    stack.enter_context(self._claim())
                self._has_turn = True
                stack.callback(setattr, self, "_has_turn", False)
            yield

    @contextmanager
    def _claim(self) -> Iterator[None]:
        """Puts a file in the folder, and goes on only if no other writer's is there. Of two, one sees the other's."""
        path = posixpath.join(self.folder, own := f".{uuid.uuid4().hex}.claim")
        for attempt in range(_CLAIM_ATTEMPTS):
            time.sleep(random.SystemRandom().uniform(0, attempt * settings.retry_wait))
            try:
                (self.fs.open if self.fs else open)(path, "wb").close()
                if not (others := set(filter(_CLAIM.fullmatch, names_in(self.folder, self.fs))) - {own}):
                    yield
                    return
            finally:
                self.remove(path)
        raise FileExistsError(
            f"Another append to {self.folder!r} is under way, so this one added nothing. Try again. If that one was "
            f"killed, first delete {min(others)!r} there."
        )

    def finish_earlier(self) -> None:
        """Moves the files of a draft that was published, and then cut short, to their names."""
        for name, written in (_listing_in(self.folder, self.fs) or {}).items():
            require_inside(name, _LIST)
            require_inside(written, _LIST)
            if (self.fs or os.path).exists(path := posixpath.join(self.folder, written)):
                keep_readable([path, posixpath.join(self.folder, name)], self.fs)
                self._move(path, posixpath.join(self.folder, name))

    def move_in(self) -> None:
        """Moves the files to their names one by one, for a folder whose readers follow no list."""
        self._make_folders(self.folder)
        self._move_to(self.folder)

    def write(self, name: str, content: bytes) -> None:
        path = posixpath.join(self.path, written := f".{uuid.uuid4().hex}.partial")
        with self.fs.open(path, "wb") if self.fs else open(path, "wb") as file:
            file.write(content)
        self.add(name, written)

    def publish(self, superseded: Callable[[], list[str]]) -> None:
        """Puts the files in place, after removing those that `superseded` names, in that order."""
        if self._beside and self._become_the_folder():
            return
        with self.turn():
            earlier = _listed_draft(self.folder, self.fs)
            doomed = [posixpath.join(self.folder, name) for name in superseded()]
            self._make_folders(self.folder)
            keep_readable(doomed + [posixpath.join(self.folder, name) for name in self._files], self.fs)
            # The draft lacks a kept file, so a reader looks for it under its name.
            files = dict.fromkeys(self._kept, "kept") | self._files
            listing = {name: f"{self._name}/{written}" for name, written in files.items()}
            try:
                with atomic_file(posixpath.join(self.folder, _LIST), self.fs) as sink:
                    sink.write(json.dumps(listing).encode())
            finally:  # Ctrl-C may come just after the rename.
                self._listed = _listed_draft(self.folder, self.fs) == self._name
            for path in doomed:
                self.remove(path)
            self._move_to(self.folder)
            self.remove(posixpath.join(self.folder, _LIST))
            self._listed = False
            if earlier:
                _discard(posixpath.join(self.folder, earlier), self.fs)

    def _become_the_folder(self) -> bool:
        """Renames the draft to the folder, and returns True. If another process made that first, moves into it."""
        self._make_folders(self.path)
        self._move_to(self.path)
        try:
            os.rename(self.path, self.folder)
        except OSError:
            if not os.path.isdir(self.folder):
                raise
            os.rename(self.path, inside := os.path.join(self.folder, self._name))
            self.path, self._files = inside, {name: name for name in self._files}
            return False
        return True

    def _make_folders(self, root: str) -> None:
        for folder in {posixpath.dirname(posixpath.join(root, name)) for name in self._files}:
            make_folder(folder, self.fs)

    def _move_to(self, root: str) -> None:
        for name, written in self._files.items():
            self._move(posixpath.join(self.path, written), posixpath.join(root, name))

    def _move(self, source: str, target: str) -> None:
        # A folder within may be a link to another disk, which no rename reaches.
        (self.fs.mv if self.fs else shutil.move)(source, target)

    def remove(self, path: str) -> None:
        with suppress(FileNotFoundError):
            (self.fs.rm_file if self.fs else os.remove)(path)


class Published:
    """A folder's files, as the last draft to be published has them."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._listing = None
        if file := self._file(_LIST):
            with file.open() as stream:
                self._listing = _listing(stream.read())
            for path in (self._listing or {}).values():
                require_inside(path, str(file))

    def file(self, name: str) -> DataFile | None:
        if self._listing is None:
            return self._file(name)
        if name not in self._listing:
            return None
        return self._file(self._listing[name]) or self._file(name)  # It may have moved to its name already.

    def _file(self, name: str) -> DataFile | None:
        try:
            return self.folder.file(name)
        except FileNotFoundError:
            return None


def _listing(content: bytes) -> dict[str, str] | None:
    """Returns the draft's path for each name, or None if another program wrote the file."""
    with suppress(AttributeError, TypeError, ValueError):
        listing = dict(json.loads(content))
        if listing and all(_DRAFT.fullmatch(path.partition("/")[0]) for path in listing.values()):
            return listing
    return None


def _listing_in(folder: str, fs: Any) -> dict[str, str] | None:
    try:
        with (fs.open if fs else open)(posixpath.join(folder, _LIST), "rb") as file:
            return _listing(file.read())
    except FileNotFoundError:
        return None


def _listed_draft(folder: str, fs: Any) -> str | None:
    listing = _listing_in(folder, fs)
    return next(iter(listing.values())).partition("/")[0] if listing else None


def _sweep(folder: str) -> None:
    """Removes the drafts of killed processes. A live draft is locked before anything is written in it."""
    with suppress(OSError):
        for name in filter(_DRAFT.fullmatch, os.listdir(folder)):
            path = os.path.join(folder, name)
            if os.listdir(path):
                with _locked(path, wait=False) as abandoned:
                    if abandoned and name != _listed_draft(folder, None):
                        _discard(path, None)


def _discard(path: str, fs: Any) -> None:
    with suppress(OSError):
        if fs:
            fs.rm(path, recursive=True)
        else:
            keep_readable([os.path.join(path, name) for name in os.listdir(path)])
            shutil.rmtree(path)


@contextmanager
def _locked(folder: str, *, wait: bool) -> Iterator[bool]:
    """Locks the folder, and yields whether that worked. Some file systems have no locks, and do without."""
    with ExitStack() as stack:
        had = False
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):
                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
                stack.callback(fcntl.flock, descriptor, fcntl.LOCK_UN)  # A forked child would otherwise keep it.
                had = True
        yield had
