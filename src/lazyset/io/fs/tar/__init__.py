"""The members of a tar stream. `tarfile` takes ten times as long over each header."""

from lazyset.io.fs.tar.archive import Archive
from lazyset.io.fs.tar.headers import TarError
from lazyset.io.fs.tar.members import Members
from lazyset.io.fs.tar.window import SMALL_BYTES

__all__ = ["SMALL_BYTES", "Archive", "Members", "TarError"]
