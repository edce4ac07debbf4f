"""A call's arguments, converted for the other library."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from enum import Enum
from typing import Any

from lazyset.compat.bridge.classes import hf, their_class
from lazyset.compat.bridge.parts import features_to_hf, info_from_hf, info_to_hf, split_to_hf, table_to_hf
from lazyset.compat.disguise import AsDataset, AsSplits, AsStream, from_hf
from lazyset.errors import UnsupportedError
from lazyset.features import Features
from lazyset.metadata.info import DatasetInfo
from lazyset.metadata.splits import NamedSplit
from lazyset.plan.node import Node

_KINDS = "Dataset", "IterableDataset", "DatasetDict", "IterableDatasetDict"


def as_ours(arguments: Any) -> Any:
    """Returns a tuple or a dict of arguments, with lazyset's objects in place of those of `datasets`."""
    return _converted(arguments, _as_ours)


def as_theirs(arguments: Any) -> Any:
    """Returns a tuple or a dict of arguments, with the objects of `datasets` in place of lazyset's."""
    return _converted(arguments, _as_theirs)


def holds_ours(value: Any) -> bool:
    """Tells whether it is one of lazyset's datasets or streams, or has one at any depth."""
    return next(plans_in(value), None) is not None


def is_theirs(value: Any) -> bool:
    """Tells whether it is a real dataset, stream or dict of `datasets`."""
    return type(value).__module__.startswith("datasets.") and _is_dataset(value)


def plans_in(value: Any) -> Iterator[Node]:
    if issubclass(type(value), AsDataset | AsStream):
        yield value._plan
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from plans_in(item)


def _converted(arguments: Any, convert: Callable[[Any], Any]) -> Any:
    def each(value: Any) -> Any:
        is_list = type(value) in (list, tuple) and value and (_is_dataset(value[0]) or _is_table(value[0]))
        return list(map(convert, value)) if is_list else convert(value)

    if isinstance(arguments, dict):
        return {name: each(value) for name, value in arguments.items()}
    return tuple(map(each, arguments))


def _is_dataset(value: object) -> bool:
    return isinstance(value, tuple(filter(None, map(their_class, _KINDS))))


def _is_table(value: object) -> bool:
    return _is_table_view(value) or isinstance(value, hf().table.Table)


def _is_table_view(value: object) -> bool:
    return (type(value).__module__, type(value).__name__) == ("lazyset.api.table_view", "TableView")


def _as_ours(value: Any) -> Any:
    kind = type(value)
    if not kind.__module__.startswith("datasets."):
        return value
    if _is_dataset(value):
        return from_hf(value)
    if kind.__name__ == "DownloadConfig" and (value.proxies or value.local_files_only):
        raise UnsupportedError("Its DownloadConfig has proxies or local_files_only.")
    conversions: dict[str, Callable[[Any], Any]] = {"DatasetInfo": _whole_info, "Features": Features, "Version": str}
    return value.value if isinstance(value, Enum) else conversions.get(kind.__name__, lambda same: same)(value)


def _as_theirs(value: Any) -> Any:
    if issubclass(kind := type(value), AsDataset | AsStream | AsSplits):
        return value.to_hf()
    if _is_table_view(value):
        features = Features.from_arrow_schema(value.schema)
        return hf().table.InMemoryTable(table_to_hf(value.table, features, features_to_hf(features)))
    if kind is DatasetInfo:
        return info_to_hf(value, value.features)
    if kind is NamedSplit:
        return split_to_hf(value)
    return features_to_hf(value) if kind is Features else value


def _whole_info(info: Any) -> DatasetInfo:
    return replace(info_from_hf(info), features=info.features)
