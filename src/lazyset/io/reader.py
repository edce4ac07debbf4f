"""The contract that every file format meets."""

import sys
from abc import ABC, abstractmethod
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from itertools import accumulate
from typing import Any, ClassVar

from lazyset.config import BATCH_BYTES
from lazyset.errors import DatasetGenerationError, LazysetError, UnsupportedError
from lazyset.features import Feature, Features, Json
from lazyset.io.fs.compression import DAMAGE
from lazyset.io.fs.files import DataFile
from lazyset.io.limits import LimitError, too_deep
from lazyset.options import require_options
from lazyset.plan import version1
from lazyset.plan.identity import identity_or_unique
from lazyset.plan.source import START, Cursor, RowGroup, SourceBatch


class Reader(ABC):
    """Reads one file. Uniting files, casting, and starting at the exact row are done for it."""

    name: ClassVar[str]
    """What `load_dataset` calls the format."""
    extensions: ClassVar[tuple[str, ...]]
    defaults: ClassVar[Mapping[str, Any]] = {}
    """The options that it takes."""
    needless: ClassVar[tuple[str, ...]] = ()
    """Options that only tune `datasets`, which are accepted and change nothing."""
    unites_columns: ClassVar[bool] = False
    """Whether files may have different columns without `union_by_name=True`."""
    infers_types: ClassVar[bool] = False
    """Whether the types come from the values, so that a column can be read again as `mixed`."""
    widens_expected: ClassVar[bool] = False
    """Whether a scan widens the types that it is told to expect, and so may be told a mere guess."""
    parses_in_python: ClassVar[bool] = False
    """Whether a scan holds the interpreter, so that another thread would only take turns with its reader."""
    is_last_resort: ClassVar[bool] = False
    """Whether such files often lie beside a dataset, and so are its data only where nothing else could be."""
    mixed: ClassVar[Feature] = Json()
    """The type of a column whose values have no other in common."""

    threads = 1
    """How many threads a scan may use. There are more only if all of the file is wanted."""
    stop_row = sys.maxsize
    """No row from this one on is wanted, so a scan need not fetch ahead for it."""

    def __init__(
        self, file: DataFile, options: Mapping[str, Any] | None = None, declared: Features | None = None
    ) -> None:
        self.file = file
        self.options = {**self.defaults, **(options or {})}
        self.declared = declared or Features()
        """The features that the user or the card gave, as opposed to inferred ones."""
        self.batch_bytes = BATCH_BYTES
        """About how many bytes a batch should have, where the format leaves a choice."""
        file.stamp  # noqa: B018  From now on a change is noticed.

    @classmethod
    def checked_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        require_options(options, [*cls.defaults, *cls.needless], of=f"the format {cls.name!r}", error=UnsupportedError)
        return {name: value for name, value in options.items() if name in cls.defaults}

    @classmethod
    def claims(cls, file: DataFile) -> bool:
        """Returns whether the file seems to be of this format."""
        return file.extension in cls.extensions

    @cached_property
    def options_digest(self) -> str:
        """Returns the digest of the options that were given, as a stream's state has it."""
        return version1.options_digest(self.options, self.defaults)

    @classmethod
    def identity_with(cls, options: Mapping[str, Any], declared: Features | None) -> str:
        """Returns the identity of this way of reading a file."""
        return identity_or_unique(cls, dict(options), declared or Features())

    @property
    def piece_bytes(self) -> int:
        """Returns `batch_bytes`, whose released name this is."""
        return self.batch_bytes

    @property
    def features(self) -> Features | None:
        """Returns the features that the file's header or footer declares, or None when only its rows can tell."""
        return None

    @property
    def header(self) -> Collection[str] | None:
        """Returns the names of the columns, if the file states them apart from its rows."""
        return self.features

    def empty_columns(self) -> Collection[str]:
        """Returns the columns that are known to hold no value. Their types say nothing of other files' values."""
        return ()

    @property
    def segments(self) -> list[RowGroup] | None:
        """Returns the row groups, which can be read alone. A `Dataset` converts a file that has none, once."""
        return None

    def segments_to_read(self, start: Cursor) -> tuple[list[int], range]:
        """Returns each row group's first row, and the numbers of those that a scan from `start` to `stop_row` reads."""
        starts = [0, *accumulate(group.num_rows for group in self.segments or ())]
        return starts, range(
            bisect_right(starts, start.row) - 1, min(bisect_left(starts, self.stop_row), len(starts) - 1)
        )

    @property
    def mapped(self) -> bool:
        """Returns whether reading a row group again costs nothing, because it is memory-mapped."""
        return False

    @abstractmethod
    def scan(self, columns: Sequence[str] | None, start: Cursor, expected: Features) -> Iterator[SourceBatch]:
        """Yields batches that begin at `start.row`, or as little before it as the format allows.

        They hold at least those of `columns` that the file has. A format without declared features gives
        every column met so far, and may use `expected` as a hint for the types.
        """

    def survey(self) -> Iterator[SourceBatch]:
        """Yields batches that are read only for their features. Values whose type is certain may be null."""
        return self.scan(None, START, Features())

    def unreadable(self, where: str, problem: object, way_out: str = "") -> DatasetGenerationError:
        way_out = way_out or getattr(problem, "way_out", "Repair or replace the file, or leave it out of data_files.")
        return DatasetGenerationError(f"{str(self.file)!r}, {where}: {str(problem).strip().rstrip('.')}. {way_out}")

    @contextmanager
    def reading(self, where: str | Callable[[], str]) -> Iterator[None]:
        """Adds the file's name and `where` to an error from a damaged stream or an exceeded limit."""
        try:
            yield
        except (LazysetError, FileNotFoundError, PermissionError):
            raise
        except (RecursionError, LimitError, *DAMAGE) as error:
            problem = too_deep() if isinstance(error, RecursionError) else error
            raise self.unreadable(where() if callable(where) else where, problem) from None
