"""The commands `sql` and `diff`, and the names that the first gives to its tables."""

import os
import re
import runpy
import sys
from argparse import Namespace
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from lazyset.api.dataset import Dataset
from lazyset.api.queries import run_sql
from lazyset.cli import values
from lazyset.cli.interrupts import querying
from lazyset.cli.messages import UsageError
from lazyset.cli.output import show
from lazyset.cli.sources import builders, load, main_split
from lazyset.errors import QueryError
from lazyset.loading.builder import DatasetBuilder

Offer = dict[str, str | None]
"""A source's tables, each with its split. None stands for the one that `--split` chooses."""


def sql(arguments: Namespace) -> int:
    if not (query := _query(arguments.query)).strip():
        raise UsageError("The query is empty.")
    names, sources = zip(*map(_named, arguments.sources), strict=True)
    if repeated := [name for name in names if sum(name.lower() == other.lower() for other in names) > 1]:
        raise UsageError(f"Several sources would be the table {repeated[0]!r}. Name each, as in NAME=SOURCE.")
    from lazyset.engines import duckdb

    mentioned = duckdb.tables_in(query)
    if mentioned is None:
        _require_select(query)
    found = builders([[source] for source in sources], arguments)
    tables: dict[str, Any] = {}
    for builder, offer in zip(found, _offers(names, found), strict=True):
        # Opening a split may convert it, so one that the query does not read only lends its name to errors.
        tables |= dict.fromkeys(offer, Dataset.from_dict({}))
        if wanted := {name: split for name, split in offer.items() if mentioned is None or name.lower() in mentioned}:
            main = arguments.split or (main_split(builder) if None in wanted.values() else "")
            tables |= load(builder, {name: split or main for name, split in wanted.items()}, arguments)
    if arguments.functions:
        called = duckdb.unknown_functions_in(query)
        defined = runpy.run_path(arguments.functions).items()
        tables["functions"] = {name: value for name, value in defined if name.lower() in called and callable(value)}
    with querying(may_exit=arguments.owns_process):
        show(run_sql(query, dict(arguments.params) or None, tables), arguments.format, most_rows=arguments.max_rows)
    return 0


def diff(arguments: Namespace) -> int:
    if len(arguments.sources) != 2:
        raise UsageError(f"diff compares two sources, OLD and NEW, not {len(arguments.sources)}.")
    found = builders([[source] for source in arguments.sources], arguments)
    old, new = (load(builder, arguments.split or main_split(builder), arguments) for builder in found)
    with querying(may_exit=arguments.owns_process):
        show(old.diff(new, on=arguments.on or None), arguments.format, most_rows=arguments.max_rows)
    return 0


def _query(argument: str) -> str:
    if argument == "-":
        return sys.stdin.buffer.read().decode("utf-8-sig")
    return Path(argument[1:]).read_text("utf-8-sig") if argument.startswith("@") else values.text(argument)


def _require_select(query: str) -> None:
    """Raises unless the query parses as one SELECT, before any table is converted in vain."""
    try:
        run_sql(query, None, {})
    except QueryError as error:
        if "Parser Error" in str(error) or "one SELECT" in str(error):
            raise


def _named(argument: str) -> tuple[str, str]:
    """Returns a source's table name and its path. A path that exists, such as `year=2024`, is not NAME=SOURCE."""
    name, equals, source = argument.partition("=")
    if equals and values.text(name).isidentifier() and not os.path.exists(argument.partition("/")[0]):
        return values.text(name), source
    path = argument.partition("?")[0] if argument.startswith("http") else argument
    parts = (path if "://" in path else os.path.abspath(path)).replace(os.sep, "/").split("/")
    # A glob such as `logs/*.csv` has no stem, and takes its folder's.
    stems = (_identifier(values.text(part).partition(".")[0]) for part in reversed(parts))
    return next(filter(None, stems), "data"), argument


def _identifier(text: str) -> str:
    return "_".join(re.findall(r"\w+", text)).strip("_")


def _offers(names: Sequence[str], found: Sequence[DatasetBuilder]) -> list[Offer]:
    if len(found) == 1:
        splits: Offer = {split: split for split in found[0].split_names}
        taken = {"self", *map(str.lower, splits)}
        return [splits | {"self": None} | ({} if names[0].lower() in taken else {names[0]: None})]
    taken, offers = {name.lower() for name in names}, []
    for name, builder in zip(names, found, strict=True):
        offer: Offer = {name: None}
        for split in builder.split_names:
            if (table := f"{name}_{_identifier(split)}").lower() not in taken:
                offer[table] = split
                taken.add(table.lower())
        offers.append(offer)
    return offers
