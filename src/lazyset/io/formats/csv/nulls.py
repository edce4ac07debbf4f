"""Which cells of a column mean None."""

import re
from collections.abc import Iterable, Mapping

from lazyset.features import ClassLabel, Value
from lazyset.features.dtypes import is_text
from lazyset.io.text import TextReader

NULL_WORDS = (
    "#N/A", "#N/A N/A", "#NA", "-1.#IND", "-1.#QNAN", "-NaN", "-nan", "1.#IND", "1.#QNAN", "<NA>", "N/A", "NA", "NULL",
    "NaN", "None", "n/a", "nan", "null",
)  # fmt: skip
# With more digits, a float could not tell the number from its neighbours.
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,14})(\.\d+)?(e[-+]?\d+)?")


def null_words(reader: TextReader, name: str) -> tuple[str, ...]:
    if not _has_nulls(reader, name):
        return ()
    whole = [int(number) for number in null_numbers(reader, name) if number.is_integer()]
    words = (*_given(reader, name), *map(str, whole), *(f"{number}.0" for number in whole))
    if not reader.options["keep_default_na"]:
        return words
    declared = reader.declared.get(name)
    if isinstance(declared, Value) and is_text(declared.pa_type):
        return ("", *words)
    classes = declared.names if isinstance(declared, ClassLabel) else ()
    return ("", *words, *(word for word in NULL_WORDS if word not in classes))


def null_numbers(reader: TextReader, name: str) -> list[float]:
    """Returns the numbers in `na_values`, which in a column of floats are None however they are written."""
    if not _has_nulls(reader, name):
        return []
    return [float(word) for word in _given(reader, name) if _NUMBER.fullmatch(word)]


def _has_nulls(reader: TextReader, name: str) -> bool:
    return bool(reader.options["na_filter"]) and name not in (reader.options["converters"] or ())


def _given(reader: TextReader, name: str) -> list[str]:
    given = reader.options["na_values"]
    given = given.get(name) if isinstance(given, Mapping) else given
    if given is None:
        return []
    return list(map(str, given)) if isinstance(given, Iterable) and not isinstance(given, str) else [str(given)]
