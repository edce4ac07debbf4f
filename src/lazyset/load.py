"""`load_dataset`."""

import os
from collections.abc import Mapping
from typing import Any

from lazyset.api.dataset import Dataset
from lazyset.api.dicts import DatasetDict, IterableDatasetDict
from lazyset.api.info import DatasetInfo
from lazyset.api.stream import IterableDataset
from lazyset.execution.compaction import materialized
from lazyset.features import Feature, Features
from lazyset.io.files import DataFile
from lazyset.io.formats import READERS, reader_for
from lazyset.io.locate import DataFiles, find_splits, is_folder, match_patterns
from lazyset.io.open_files import open_indexed, open_stream
from lazyset.io.splits import parse_split
from lazyset.plan.nodes import Concat, Node, Scan, Slice


def load_dataset(
    path: str | os.PathLike[str],
    name: str | None = None,
    data_dir: str | None = None,
    data_files: DataFiles | None = None,
    split: Any = None,
    cache_dir: str | None = None,
    features: Mapping[str, Feature] | None = None,
    *,
    keep_in_memory: bool | None = None,
    streaming: bool = False,
    storage_options: dict[str, Any] | None = None,
) -> Any:
    """Open data files. `path` is a format (`"parquet"`, `"arrow"`, `"json"`) or a folder."""
    path = os.fspath(path)
    if path not in READERS and not is_folder(path, storage_options):
        raise FileNotFoundError(f"{path!r} is neither a folder nor one of the formats {list(READERS)}.")
    folder = data_dir if path in READERS else os.path.join(path, data_dir or "")
    if data_files is None:
        files = find_splits(folder or os.curdir, storage_options)
    else:
        patterns = data_files if isinstance(data_files, Mapping) else {"train": data_files}
        files = {str(key): match_patterns(value, folder, storage_options) for key, value in patterns.items()}
    declared = None if features is None else Features(features).copy()

    def scan(own: list[DataFile]) -> Node:
        readers = [(READERS.get(path) or reader_for(file.path) or READERS["json"])(file) for file in own]
        if streaming:
            return Scan.of(open_stream(readers, declared))
        return Scan.of(open_indexed(readers, declared, cache_dir, convert_again=False))

    def one(expression: str) -> Any:
        plans: list[Node] = []
        for part in parse_split(expression, files):
            plan = scan(files[part.name])
            plans.append(Slice(plan, *part.bounds(plan.num_rows)) if part.start or part.stop else plan)
        plan = plans[0] if len(plans) == 1 else Concat(tuple(plans), tuple(each.num_rows or 0 for each in plans))
        info = DatasetInfo(config_name=name or "default")
        if streaming:
            return IterableDataset._of(plan, info, expression)
        return Dataset._of(materialized(plan) if keep_in_memory else plan, info, expression)

    if split is None:
        return (IterableDatasetDict if streaming else DatasetDict)({key: one(key) for key in files})
    return [one(str(each)) for each in split] if isinstance(split, list | tuple) else one(str(split))
