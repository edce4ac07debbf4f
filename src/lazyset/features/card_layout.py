"""Features as a dataset card spells them."""

import re
from typing import Any

from lazyset.features.class_label import ClassLabel
from lazyset.features.schema import KINDS, Features
from lazyset.features.types import STORED_MEDIA, Feature, LargeList, List, Sequence, Value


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
    return (
        _stored_as(kind, parameters) if built is None else built(**{k: v for k, v in parameters.items() if k != "mono"})
    )


def _stored_as(kind: str, parameters: Any) -> Feature:
    """A feature that only `datasets` has is read as the values that it stores."""
    if kind == "translation":
        return {str(language): Value("string") for language in sorted(parameters["languages"], key=str)}
    if kind == "translation_variable_languages":
        return {"language": List(Value("string")), "translation": List(Value("string"))}
    if kind in ("pdf", "nifti"):
        return dict(STORED_MEDIA)
    if match := re.fullmatch(r"array([2-5])_?d", kind):
        feature: Feature = Value(parameters["dtype"])
        for _ in range(int(match[1])):
            feature = List(feature)
        return feature
    return Value(kind)


def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z\d])(?=[A-Z])", "_", name).lower()
