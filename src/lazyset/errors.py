"""Every error and warning of lazyset's own.

Each also descends from the built-in class that a program written for `datasets` would catch.
"""

from collections.abc import Iterable
from difflib import get_close_matches

from pyarrow import ArrowInvalid

_MOST_COLUMNS_LISTED = 200


class LazysetError(Exception):
    """The root of lazyset's errors."""


class ColumnError(LazysetError, ValueError):
    """A column is unknown, or its name is taken."""

    @classmethod
    def unknown(cls, name: object, available: Iterable[str]) -> "ColumnError":
        names = list(available)
        close = get_close_matches(str(name), names, n=1)
        hint = f" Did you mean {close[0]!r}?" if close else ""
        return cls(f"No column is named {name!r}.{hint} {list_columns(names)}")


class SchemaError(LazysetError, ArrowInvalid):
    """Rows, files or datasets disagree about their columns, types or lengths."""


class CastError(SchemaError, TypeError):
    """A value cannot be stored as the feature asked for."""


class QueryError(LazysetError, ValueError):
    """An engine refused an expression or a query."""


class UnsupportedError(LazysetError, ValueError):
    """lazyset lacks a format, an option or a feature. After `install()`, `datasets` is then tried in its place."""


class StateError(LazysetError, ValueError):
    """A stream state is malformed, or belongs to another pipeline."""


class DatasetGenerationError(LazysetError, ValueError):
    """A data file cannot be read."""


class DatasetNotFoundError(LazysetError, FileNotFoundError):
    """A name is no format, folder or Hub dataset that can be reached."""


class DataFilesNotFoundError(LazysetError, FileNotFoundError):
    """No data file is where it was said to be."""


class UnknownFormatError(DataFilesNotFoundError, UnsupportedError):
    """No file is of a format that lazyset reads."""


class CardError(LazysetError, ValueError):
    """A dataset card cannot be read."""


class OutsideFolderError(LazysetError, ValueError):
    """A card or a metadata file names a path outside its dataset."""


class MediaError(LazysetError, OSError):
    """An image, a sound or a video cannot be decoded."""


class RemoteError(LazysetError, ConnectionError):
    """A remote file could not be read. The file itself may well be whole."""


class UnreachableError(RemoteError):
    """A server gave no answer, or only failures that may pass."""


class AccessError(LazysetError, PermissionError):
    """A server refused the credentials, or wants some."""


class SourceChangedError(LazysetError, OSError):
    """A file changed or vanished after a dataset opened it."""


class WorkerError(LazysetError, RuntimeError):
    """A worker process died."""


class MissingIndex(LazysetError, LookupError):
    """A dataset has no index of that name."""


class Unaffordable(LazysetError):
    """Some work would take more than a preview may do. It never reaches a user."""


class DataWarning(UserWarning):
    """Some of the input was left out."""


class CacheWarning(RuntimeWarning):
    """Costly work is not cached, or cached results are used in a way that the user should know of."""


class FallbackWarning(UserWarning):
    """After `install()`, a call was left to `datasets`."""


class DeferredFunctionWarning(RuntimeWarning):
    """lazyset does not issue it. It is here for the programs that filter it."""


class UnreadResultWarning(DeferredFunctionWarning):
    """lazyset does not issue it. It is here for the programs that filter it."""


def list_columns(names: Iterable[str]) -> str:
    """The sentence that tells which columns exist."""
    listed = list(names)
    hidden = len(listed) - _MOST_COLUMNS_LISTED
    more = f" and {hidden} more" if hidden > 0 else ""
    return f"The columns are {listed[:_MOST_COLUMNS_LISTED]}{more}."


def require_columns(wanted: Iterable[str], available: Iterable[str]) -> None:
    """Raise `ColumnError` for the first wanted name that is not available."""
    names = dict.fromkeys(available)
    for name in wanted:
        if name not in names:
            raise ColumnError.unknown(name, names)


def require_distinct(names: Iterable[str]) -> None:
    seen = set()
    for name in names:
        if name in seen:
            raise ColumnError(f"Two columns would be named {name!r}. Rename or remove one of them.")
        seen.add(name)
