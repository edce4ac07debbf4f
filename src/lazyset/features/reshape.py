"""Features with their structs spread into columns, or their fields in another order."""

import copy
from collections.abc import Mapping

from lazyset.errors import ColumnError, SchemaError
from lazyset.features.media.base import Media
from lazyset.features.types import STORED_MEDIA, ArrayND, Feature, List, NamedStruct


def flattened(features: Mapping[str, Feature]) -> dict[str, Feature]:
    """Returns the features with one level of structs spread into `struct.field` columns, which come last."""
    members = {
        name: STORED_MEDIA if isinstance(feature, Media) and not feature.decodes else feature
        for name, feature in features.items()
    }
    # A struct without fields stays, or its column would vanish.
    structs = {name: member for name, member in members.items() if isinstance(member, dict) and member}
    flat = {name: feature for name, feature in features.items() if name not in structs}
    for name, struct in structs.items():
        for key, member in struct.items():
            if (column := f"{name}.{key}") in flat:
                raise ColumnError(f"Flattening {name!r} would make a second column {column!r}. Rename one of them.")
            flat[column] = member
    return flat


def reordered(feature: Feature, model: Feature, path: str = "") -> Feature:
    """Returns the feature with the fields of every struct in the model's order."""
    where = f"Column {path!r}" if path else "The features"
    if isinstance(feature, NamedStruct | ArrayND):
        return feature
    if isinstance(feature, dict) and isinstance(model, dict):
        if feature.keys() != model.keys():
            raise SchemaError(f"{where}: {list(feature)} cannot be ordered as {list(model)}. Give both the same names.")
        return {key: reordered(feature[key], model[key], f"{path}.{key}" if path else key) for key in model}
    if isinstance(feature, List) and isinstance(model, List):
        feature = copy.copy(feature)
        feature.feature = reordered(feature.feature, model.feature, path)
    elif isinstance(feature, dict | List):
        raise SchemaError(f"{where}: {feature} cannot be ordered as {model}. Give both the same nesting.")
    return feature
