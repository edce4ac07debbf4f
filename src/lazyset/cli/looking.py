"""The commands that tell what a dataset holds: `head`, `schema`, `describe` and `check`."""

import json
import os
from argparse import Namespace
from contextlib import suppress

from lazyset.api.dataset import Dataset
from lazyset.cli.interrupts import querying
from lazyset.cli.messages import say, with_flags
from lazyset.cli.output import chosen_format, show
from lazyset.cli.sources import builder_of, one_split, origin_of, require_options
from lazyset.display.terminal import Style
from lazyset.display.text import counted
from lazyset.errors import LazysetError
from lazyset.features import Feature, Features, Json, List, Map, Value
from lazyset.loading.check import Checker


def head(arguments: Namespace) -> int:
    show(one_split(arguments).take(arguments.rows), arguments.format)
    return 0


def schema(arguments: Namespace) -> int:
    features = one_split(arguments).features
    rows = _texts({"column": list(features), "type": list(map(_type_in_full, features.values()))})
    if chosen_format(arguments.format) != "table":
        exact = [json.dumps(feature, ensure_ascii=False) for feature in features.to_dict().values()]
        rows = _texts(rows.to_dict() | {"feature": exact}).cast_column("feature", Json())
    show(rows, arguments.format, Style(uncut=True))
    return 0


def describe(arguments: Namespace) -> int:
    rows = one_split(arguments)
    with querying(may_exit=arguments.owns_process):
        show(rows.describe(), arguments.format, Style(keyed=True, digits=6))
    return 0


def check(arguments: Namespace) -> int:
    origin, options = origin_of(arguments.sources, arguments), dict(arguments.options)
    every_config = arguments.config is None and not options.keys() & {"data_files", "data_dir"}
    configs = list(origin.card.configs) if every_config and origin.card.configs else [arguments.config]
    checkers = [builder_of(Checker, origin, arguments.sources, config, options) for config in configs]
    with suppress(LazysetError, OSError):  # If the files cannot be found, that is listed below.
        require_options(options, [checker.name for checker in checkers])
    found = [(checker.config_name, problem) for checker in checkers for problem in checker.problems(arguments.split)]
    columns: dict[str, list[str | None]] = {
        "config": [config for config, _ in found],
        "kind": [problem.kind for _, problem in found],
        "file": [problem.file for _, problem in found],
        "message": [with_flags(problem.message) for _, problem in found],
    }
    if chosen_format(arguments.format) != "table":
        show(_texts(columns), arguments.format)
    elif found:
        here = os.path.join(os.getcwd(), "")
        columns["message"] = [str(message).replace(f"'{here}", "'") for message in columns["message"]]
        shown = ["config", "kind", "message"] if len(configs) > 1 else ["kind", "message"]
        show(_texts(columns).select_columns(shown), "table", Style(uncut=True))
    files, rows = sum(each.num_files for each in checkers), sum(each.num_rows for each in checkers)
    say(f"Read {counted(rows, 'row')} of {counted(files, 'file')}, and found {counted(len(found), 'problem')}.")
    return 1 if found else 0


def _type_in_full(feature: Feature) -> str:
    match feature:
        case Value():
            return feature.dtype
        case List():
            length = f", {feature.length}" if feature.length >= 0 else ""
            return f"list<{_type_in_full(feature.feature)}{length}>"
        case Map():
            return f"map<{_type_in_full(feature.key)}, {_type_in_full(feature.value)}>"
        case dict():
            return "{" + ", ".join(f"{name}: {_type_in_full(member)}" for name, member in feature.items()) + "}"
        case Json():
            return "Json"
    return repr(feature)


def _texts(columns: dict[str, list[str | None]]) -> Dataset:
    # A file's name may hold bytes that are not UTF-8.
    encodable = {
        name: [text and text.encode(errors="backslashreplace").decode() for text in texts]
        for name, texts in columns.items()
    }
    return Dataset.from_dict(encodable, Features(dict.fromkeys(columns, Value("string"))))
