"""Features as a dataset card spells them."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

from lazyset.features.class_label import ClassLabel
from lazyset.features.json_layout import KINDS, from_plain, to_plain
from lazyset.features.types import (
    STORED_MEDIA,
    Custom,
    Feature,
    LargeList,
    List,
    Map,
    NamedStruct,
    Sequence,
    Value,
    stored_as,
)

_KINDS = {name.lower(): name for name in KINDS}


def from_card(described: Iterable[Mapping[str, Any]]) -> dict[str, Feature]:
    return {str(entry["name"]): _feature(entry) for entry in described}


def to_card(features: Mapping[str, Feature]) -> list[dict[str, Any]]:
    return [{"name": name, **_entry(feature)} for name, feature in features.items()]


def _feature(entry: Any) -> Feature:
    if isinstance(entry, list):
        return from_card(entry)
    if isinstance(entry, str):
        entry = {"dtype": entry}
    for key, build in (("list", List), ("sequence", Sequence)):
        if key in entry:
            return build(_feature(entry[key]), entry.get("length", -1))
    if "large_list" in entry:
        return LargeList(_feature(entry["large_list"]))
    if "struct" in entry:
        return _feature(entry["struct"])
    spelled = entry.get("dtype", entry) or "null"
    kinds: dict[str, Any] = {spelled: {}} if isinstance(spelled, str) else spelled
    kind, parameters = next(iter(kinds.items()))
    if kind == "class_label":
        names = parameters.get("names")
        if isinstance(names, dict):
            names = [name for _, name in sorted(names.items(), key=lambda item: int(item[0]))]
        return ClassLabel(None if names else min(parameters["num_classes"], 10**6), names)
    if (name := _KINDS.get(kind.replace("_", ""))) is not None:
        return from_plain({**parameters, "_type": name})
    # Only `datasets` decodes NIfTI, so it is read as the values that it stores.
    return dict(STORED_MEDIA) if kind == "nifti" else Value(kind)


def _entry(feature: Feature) -> dict[str, Any]:
    feature = stored_as(feature) if isinstance(feature, Custom) else feature
    if isinstance(feature, Map):  # `datasets` has no such feature, and Parquet stores one as this list.
        feature = feature.entries
    if isinstance(feature, dict) and not isinstance(feature, NamedStruct):
        return {"struct": to_card(feature)}
    if isinstance(feature, Value):
        return {"dtype": feature.dtype}
    if isinstance(feature, ClassLabel):
        return {"dtype": {"class_label": {"names": {str(number): name for number, name in enumerate(feature.names)}}}}
    if isinstance(feature, List) and type(feature) in (List, LargeList):
        item = _entry(feature.feature)
        entry = {_snake_case(type(feature).__name__): item.get("dtype", item.get("struct", item))}
        return entry | ({"length": feature.length} if feature.length >= 0 else {})
    # Safe YAML has no tuples.
    parameters = {key: list(value) if isinstance(value, tuple) else value for key, value in to_plain(feature).items()}
    kind = _snake_case(str(parameters.pop("_type")))
    return {"dtype": {kind: parameters} if parameters else kind}


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", name).lower()
