"""What goes to standard error: one line each, whose advice is in the terms of the command line."""

import re
import sys

from lazyset.display.terminal import printable
from lazyset.errors import LazysetError, QueryError
from lazyset.io.formats import READERS

GENERAL_OPTIONS = (
    "cache_dir", "columns", "data_dir", "data_files", "features", "filters", "on_bad_files", "storage_options",
    "union_by_name",
)  # fmt: skip
"""What `-o` takes beside a format's own options."""

_MOST_CHARACTERS = 2000
_PHRASES = {
    "load without streaming=True": "pass --no-stream",
    "as the second argument": "as --config",
    "Name the format.": "Name one with --input-format.",
    "pass token=": "set HF_TOKEN",
    "revision= is": "--revision is",
    "or features= to say which": "or -o columns=A,B to say which",
    "fill the gaps with None": "fill the gaps with nulls",
    "Repair or replace the file, or leave it out of data_files.": "Repair or replace the file, or leave it out.",
    "Pass binary_format='base64'": "Pass -w binary_format=base64",
    "Pass escapechar=, or allow": "Pass -w escapechar=, or allow",
    "use to_parquet": "convert to Parquet",
    "a copy with to_parquet": "a copy with `lazyset convert`",
    "sql() takes one SELECT query. To run other statements, use to_duckdb().": "The query must be one SELECT.",
}
_PYTHON_ONLY = re.compile(
    r" If the files are unrelated, give each a config.*| To find such rows, cast to .*", re.DOTALL
)
_QUOTED_OR_ARGUMENT = re.compile(r"""(?<!\w)'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|(?<!\S)(?<!-[ow] )(\w+)=""")


class UsageError(Exception):
    """The command was given wrongly, whatever the data holds."""


def say(message: str, kind: str | None = None) -> None:
    line = re.sub(r"\s*\n\s*", " ", message.strip()[: 2 * _MOST_CHARACTERS])
    if len(line) > _MOST_CHARACTERS:
        line = line[:_MOST_CHARACTERS] + "..."
    prefix = f"lazyset: {kind}: " if kind else "lazyset: "
    print(prefix + printable(line, sys.stderr), file=sys.stderr)


def explained(error: BaseException) -> str:
    if isinstance(error, UsageError):
        return str(error)
    if isinstance(error, QueryError):  # It may quote SQL, where `header=` means something else.
        return _rephrased(str(error))
    if isinstance(error, OSError) and error.strerror:
        return error.strerror + (f": {error.filename!r}" if error.filename else "")
    if isinstance(error, LazysetError | ValueError | OSError | ImportError | Warning):
        return with_flags(str(error))
    return f"{type(error).__name__}: {error}".removesuffix(": ") + ". To see where, pass --traceback."


def with_flags(message: str) -> str:
    """Returns the message with options as flags: `sep=';'` becomes `-o sep=';'`. Quoted text is left alone."""
    options = {*GENERAL_OPTIONS, "drop_labels", "drop_metadata"}.union(*(each.defaults for each in READERS.values()))
    return _QUOTED_OR_ARGUMENT.sub(lambda found: "-o " * (found[1] in options) + found[0], _rephrased(message))


def _rephrased(message: str) -> str:
    message = _PYTHON_ONLY.sub("", message)
    for python, shell in _PHRASES.items():
        message = message.replace(python, shell)
    return message
