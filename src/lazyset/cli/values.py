"""From the text of an argument to its value."""

import ast
import json
import os
import warnings
from argparse import ArgumentTypeError
from contextlib import suppress
from typing import Any

from lazyset.utils.py_utils import convert_file_size_to_int

_PATHS = {"cache_dir", "data_dir", "data_files"}
_TEXTS = {
    "comment", "decimal", "delimiter", "encoding", "escapechar", "field", "lineterminator", "na_rep", "quotechar",
    "sep", "table", "thousands",
}  # fmt: skip
_LISTS = {"column_names", "columns", "false_values", "na_values", "names", "true_values", "usecols"}
_ESCAPES = {r"\t": "\t", r"\n": "\n", r"\r\n": "\r\n"}


def text(argument: str) -> str:
    """Returns the argument, read as UTF-8 if the locale could not decode it."""
    try:
        argument.encode()
    except UnicodeEncodeError:
        return os.fsencode(argument).decode(errors="replace")
    return argument


def option(argument: str) -> tuple[str, Any]:
    """Returns the name and value of a reader's or writer's option. The name decides whether `1,2` is a list."""
    name, value = _pair(argument)
    if name in _PATHS and not value.startswith(("[", "{")):
        return name, value
    value = text(value)
    if name in _TEXTS:
        return name, _ESCAPES.get(value, value)
    if name in _LISTS and not value.startswith(("[", "{")):
        return name, value.split(",")
    # As Python too, since that is how the manual and the errors spell `True` and `None`.
    for parse in (json.loads, ast.literal_eval):
        with suppress(ValueError, SyntaxError, TypeError), warnings.catch_warnings(action="ignore"):
            return name, parse(value)
    return name, value


def parameter(argument: str) -> tuple[str, Any]:
    """Returns the name and value of a query's parameter. What is not JSON is text, such as `007` or `NaN`."""
    name, value = _pair(text(argument))
    try:
        return name.removeprefix("$"), json.loads(value, parse_constant=str)
    except ValueError:
        return name.removeprefix("$"), value


def count(argument: str) -> int:
    if not argument.isdecimal():
        raise ArgumentTypeError(f"{argument!r} is not a whole number from 0 up")
    return int(argument)


def positive(argument: str) -> int:
    if not argument.isdecimal() or not int(argument):
        raise ArgumentTypeError(f"{argument!r} is not a whole number from 1 up")
    return int(argument)


def size(argument: str) -> int:
    with suppress(ValueError):
        if nbytes := convert_file_size_to_int(int(argument) if argument.isdecimal() else argument):
            return nbytes
    raise ArgumentTypeError(f"{argument!r} is not a size, such as 300MB or 1GiB")


def _pair(argument: str) -> tuple[str, str]:
    name, equals, value = argument.partition("=")
    if not (name and equals):
        raise ArgumentTypeError(f"{argument!r} is not NAME=VALUE")
    return name, value
