"""Putting datasets together."""

from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any, get_args

import numpy as np

from lazyset.api.dataset import Dataset
from lazyset.api.stream import IterableDataset
from lazyset.api.stream.arranging import seed_or_chance
from lazyset.errors import SchemaError, require_distinct
from lazyset.features import ClassLabel, Features
from lazyset.features.types import leaves
from lazyset.features.widen import aligned
from lazyset.formatting import Format
from lazyset.metadata.info import TEXTS, DatasetInfo
from lazyset.physical.stacking import stacked, with_common_features
from lazyset.plan.draws import Stopping, interleaving
from lazyset.plan.node import Node
from lazyset.plan.nodes import Concat, EditColumns, Interleave, Zip
from lazyset.plan.positions import select
from lazyset.streaming.preview import PreviewedColumns


def concatenate_datasets(
    dsets: Iterable[Any], info: DatasetInfo | None = None, split: Any = None, axis: int = 0
) -> Any:
    """Returns the rows of each dataset or stream in turn, or with `axis=1` their columns side by side.

    A column that only some have is None in the others. No row is copied. Datasets are counted now, and with `axis=0`
    their deferred functions finish.

    >>> concatenate_datasets([ds.skip(2), ds.take(2)])["id"]
    Column([2, 0, 1])
    """
    parts = _checked(dsets, "concatenate")
    if axis not in (0, 1):
        raise ValueError(f"axis must be 0 or 1, not {axis!r}.")
    if isinstance(parts[0], IterableDataset):
        return _stream_of(_side_by_side(parts) if axis else Concat(_alike(parts)), parts, info, split)
    lengths = [len(part) for part in parts]
    if axis == 1 and len(set(lengths)) > 1:
        raise SchemaError(f"Datasets put side by side must have one length, but these have {lengths} rows.")
    plan = Zip(tuple(part._plan for part in parts), lengths[0]) if axis else stacked([part._plan for part in parts])
    return Dataset._of(plan, info or _merged_info(parts), split, _common_format(parts, plan))


def interleave_datasets(
    datasets: Iterable[Any],
    probabilities: Sequence[float] | None = None,
    seed: int | None = None,
    info: DatasetInfo | None = None,
    split: Any = None,
    stopping_strategy: Stopping = "first_exhausted",
) -> Any:
    """Returns a row from each dataset or stream in turn, or from one drawn by `probabilities`. No row is copied.

    It ends when the first runs out, or when the last does, with the others starting again (`"all_exhausted"`) or not
    (`"all_exhausted_without_replacement"`). For datasets, deferred functions finish and the order is drawn now. Streams
    draw as they are read. Without `probabilities`, `seed` is ignored.

    >>> interleave_datasets([ds.take(2), ds.skip(1)])["id"]
    Column([0, 1, 1, 2])
    """
    parts = _checked(datasets, "interleave")
    if stopping_strategy not in get_args(Stopping):
        raise ValueError(f"stopping_strategy must be one of {get_args(Stopping)}, not {stopping_strategy!r}.")
    weights = None if probabilities is None else [float(weight) for weight in probabilities]
    if weights is not None and (
        len(weights) != len(parts) or min(weights) < 0 or not np.isclose(sum(weights), 1, rtol=0, atol=1e-8)
    ):
        raise ValueError(f"Give a probability for each of the {len(parts)} datasets, summing to 1, not {weights}.")
    if isinstance(parts[0], IterableDataset):
        chances = tuple(weights) if weights else None
        seed = seed if weights else 0  # Taking turns draws nothing.
        interleaved = Interleave(
            _alike(parts), chances, stopping_strategy, seed=seed_or_chance(seed), drawn=seed is None
        )
        return _stream_of(interleaved, parts, info, split)
    plan = select(
        stacked([part._plan for part in parts]),
        interleaving([len(part) for part in parts], weights, seed, stopping_strategy),
    )
    return Dataset._of(plan, info or _merged_info(parts), split, _common_format(parts, plan))


def _checked(given: Iterable[Any], verb: str) -> list[Any]:
    parts = list(given)
    if not parts:
        raise ValueError(f"There is nothing to {verb}: give at least one dataset.")
    for index, part in enumerate(parts):
        if isinstance(part, dict):
            raise ValueError(f"Item {index} has the splits {list(part)}. Choose one of them to {verb}.")
        if not isinstance(part, Dataset | IterableDataset):
            kind = f"{type(part).__module__.partition('.')[0]}.{type(part).__name__}"
            hint = " Convert it with lazyset.from_hf." if kind.startswith("datasets.") else ""
            raise ValueError(f"Item {index} is a {kind}, and only lazyset's datasets can be given to {verb}.{hint}")
        if isinstance(part, Dataset) != isinstance(parts[0], Dataset):
            raise ValueError(f"Of items 0 and {index}, only one is a stream. Call to_iterable_dataset on the other.")
    return parts


def _stream_of(plan: Node, parts: list[IterableDataset], info: DatasetInfo | None, split: Any) -> IterableDataset:
    alike = all(part._format == parts[0]._format for part in parts)
    stream = IterableDataset._of(plan, info or _merged_info(parts), split, parts[0]._format if alike else None)
    found = [part._sampled.features for part in parts]
    if plan.provisional and None not in found:  # Its own first rows may all come from one part.
        with suppress(SchemaError):
            features = aligned(filter(None, found))
            stream._previewed = PreviewedColumns(list(features), features)
    return stream


def _labels_in(features: Features) -> Features:
    return Features({name: each for name, each in features.items() if ClassLabel in map(type, leaves(each))})


def _alike(parts: list[IterableDataset]) -> tuple[Node, ...]:
    """Returns the plans with the same columns. What a function returns stays as it is, but for absent columns added."""
    if not any(part._plan.provisional for part in parts):
        return with_common_features([part._plan for part in parts])
    # Other types may differ, as functions' values do, but class numbers mean nothing without their names.
    aligned(_labels_in(part._sampled.features or Features()) for part in parts)
    names = dict.fromkeys(name for part in parts for name in part._sampled.names or ())
    absent = [tuple(name for name in names if name not in (part._sampled.names or ())) for part in parts]
    return tuple(
        EditColumns(part._plan, fill=missing) if missing else part._plan
        for part, missing in zip(parts, absent, strict=True)
    )


def _side_by_side(parts: list[IterableDataset]) -> Node:
    require_distinct([name for part in parts for name in part._sampled.names or ()])
    return Zip(tuple(part._plan for part in parts), padded=tuple(tuple(part._sampled.names or ()) for part in parts))


def _common_format(parts: list[Dataset], plan: Node) -> Format:
    first = parts[0]._format
    if any(part._format != first for part in parts):
        return Format()
    return first.following(parts[0].column_names, plan.columns)


def _merged_info(parts: Sequence[Any]) -> DatasetInfo:
    """Returns the first part's info, with the descriptions, citations, homepages and licenses of them all."""
    merged = DatasetInfo.from_merge(part._info for part in parts)
    return replace(parts[0]._info, **{name: getattr(merged, name) for name in TEXTS})
