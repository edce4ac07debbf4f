"""The members of a tar stream. `tarfile` takes ten times as long over each header."""

from lazyset.io.tar.archive import Archive
from lazyset.io.tar.headers import TarError
from lazyset.io.tar.members import Members
from lazyset.io.tar.window import SMALL_BYTES

__all__ = ["SMALL_BYTES", "Archive", "Members", "TarError"]
