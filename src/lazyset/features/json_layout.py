"""Features as plain JSON values, in the layout of dataset_info.json and of Arrow metadata."""

from inspect import signature
from typing import Any

from lazyset.errors import UnsupportedError
from lazyset.features.class_label import ClassLabel
from lazyset.features.media.audio import Audio
from lazyset.features.media.base import Media
from lazyset.features.media.image import Image
from lazyset.features.media.pdf import Pdf
from lazyset.features.media.video import Video
from lazyset.features.translation import Translation, TranslationVariableLanguages
from lazyset.features.types import (
    ARRAYS,
    ArrayND,
    Custom,
    Feature,
    Json,
    LargeList,
    List,
    Map,
    NamedStruct,
    Sequence,
    Value,
    stored_as,
)

KINDS: dict[str, Any] = {
    kind.__name__: kind for kind in (Json, Image, Audio, Video, Pdf, Translation, TranslationVariableLanguages, *ARRAYS)
}
"""The features that are described by their keyword arguments alone."""


def to_plain(feature: Feature) -> dict[str, Any]:
    fields: dict[str, Any]
    match feature:
        case Custom():
            return to_plain(stored_as(feature))
        case ArrayND() | Media():
            fields = feature.parameters()
        case NamedStruct():
            fields = {key: value for key, value in feature.parameters().items() if value is not None}
        case dict():
            return {name: to_plain(member) for name, member in feature.items()}
        case Value():
            fields = {"dtype": feature.dtype}
        case ClassLabel():
            fields = {"names": list(feature.names)}
        case List():
            fields = {"feature": to_plain(feature.feature)}
            if feature.length >= 0:
                fields["length"] = feature.length
        case Map():
            fields = {"key": to_plain(feature.key), "value": to_plain(feature.value)}
        case Json():
            fields = {} if feature.decode else {"decode": False}
    return {**fields, "_type": type(feature).__name__}


def from_plain(plain: Any) -> Feature:
    match plain:
        case [item]:
            return List(from_plain(item))
        case {"_type": "Value"}:
            return Value(plain["dtype"])
        case {"_type": "ClassLabel"}:
            return ClassLabel(plain.get("num_classes"), plain.get("names"))
        case {"_type": "List"}:
            return List(from_plain(plain["feature"]), plain.get("length", -1))
        case {"_type": "Sequence"}:
            return Sequence(from_plain(plain["feature"]), plain.get("length", -1))
        case {"_type": "LargeList"}:
            return LargeList(from_plain(plain["feature"]))
        case {"_type": "Map"}:
            return Map(from_plain(plain["key"]), from_plain(plain["value"]))
        case {"_type": str(kind)} if kind in KINDS:
            known = signature(KINDS[kind]).parameters
            return KINDS[kind](**{key: value for key, value in plain.items() if key in known})
        case {"_type": str(kind)}:
            raise UnsupportedError(f"lazyset has no feature of type {kind!r}.")
        case dict():
            return {name: from_plain(member) for name, member in plain.items()}
    raise ValueError(f"{plain!r} does not describe a feature.")
