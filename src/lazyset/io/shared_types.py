"""One type for each column of the splits that are loaded together."""

from collections.abc import Mapping, Sequence
from functools import reduce
from typing import TypeVar

import pyarrow as pa

from lazyset.features import Feature, Features, Json, Value
from lazyset.features.types import leaves
from lazyset.features.widen import holds, widen
from lazyset.io.file_source import FileSource
from lazyset.io.open_files import Opened
from lazyset.io.schema_rule import loses_labels

K = TypeVar("K")


def sources_alike(splits: Mapping[K, Opened]) -> dict[K, FileSource]:
    """Returns a source for each split, with one type for each shared column unless that would lose values."""
    holders: dict[str, list[Opened]] = {}
    for split in splits.values():
        for name in split.features:
            holders.setdefault(name, []).append(split)
    shared = {name: _shared(name, having) for name, having in holders.items()}
    return {
        key: split.source(Features({n: f if shared[n] is None else shared[n] for n, f in split.features.items()}))
        for key, split in splits.items()
    }


def _shared(name: str, splits: Sequence[Opened]) -> Feature | None:
    found = [split.features[name] for split in splits]
    if all(feature == found[0] for feature in found):
        return found[0]
    wider = reduce(widen, found)
    if any(loses_labels(feature, wider) for feature in found):
        return None
    # Only where types were inferred from text does reading it again as a mix give back what was written.
    format = splits[0].format
    mixed = format.mixed if all(split.format is format and format.infers_types for split in splits) else None
    if _has_json(wider) and not isinstance(mixed, Json):
        return mixed
    narrower = (
        split for split, feature in zip(splits, found, strict=True) if feature != wider and _has_integers(feature)
    )
    return wider if all(holds(wider, split.values(name)) for split in narrower) else mixed


def _has_integers(feature: Feature) -> bool:
    return any(isinstance(leaf, Value) and pa.types.is_integer(leaf.pa_type) for leaf in leaves(feature))


def _has_json(feature: Feature) -> bool:
    return any(isinstance(leaf, Json) for leaf in leaves(feature))
