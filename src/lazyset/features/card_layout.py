"""Features as a dataset card spells them."""

import re
from typing import Any

from lazyset.features.class_label import ClassLabel
from lazyset.features.schema import KINDS, Features
from lazyset.features.types import Feature, LargeList, List, Sequence, Value


def features_from_card(described: list[dict[str, Any]]) -> Features:
    return Features({str(entry["name"]): _feature(entry) for entry in described})


def _feature(entry: Any) -> Feature:
    if isinstance(entry, list):
        return dict(features_from_card(entry))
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
    built = {_snake_case(name): cls for name, cls in KINDS.items()}.get(kind)
    return Value(kind) if built is None else built(**{k: v for k, v in parameters.items() if k != "mono"})


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", name).lower()
