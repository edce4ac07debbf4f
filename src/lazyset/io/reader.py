"""The contract that every file format meets."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import ClassVar

from lazyset.errors import DatasetGenerationError
from lazyset.features import Features
from lazyset.io.files import DataFile
from lazyset.plan.source import Cursor, Piece, Segment


class Reader(ABC):
    """Reads one file. Uniting files, casting, and starting at the exact row are done for it."""

    name: ClassVar[str]
    """What `load_dataset` calls the format."""
    extensions: ClassVar[tuple[str, ...]]

    def __init__(self, file: DataFile) -> None:
        self.file = file

    @property
    def features(self) -> Features | None:
        """What the file's header or footer declares, or None when only its rows can tell."""
        return None

    @property
    def segments(self) -> list[Segment] | None:
        """The parts that can be read alone. A `Dataset` converts a file that has none, once."""
        return None

    @property
    def mapped(self) -> bool:
        """Whether reading a segment again costs nothing, because it is memory-mapped."""
        return False

    @abstractmethod
    def scan(self, columns: Sequence[str] | None, start: Cursor, expected: Features) -> Iterator[Piece]:
        """Pieces that begin at `start.row` or as little before it as the format allows.

        They hold at least those of `columns` that the file has. A format without declared features gives
        every column met so far, and may use `expected` as a hint for the types.
        """

    def unreadable(self, where: str, problem: object, way_out: str = "") -> DatasetGenerationError:
        way_out = way_out or "Repair or replace the file, or leave it out of data_files."
        return DatasetGenerationError(f"{str(self.file)!r}, {where}: {str(problem).strip().rstrip('.')}. {way_out}")
