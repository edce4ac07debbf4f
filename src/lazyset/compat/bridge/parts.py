"""Features, info, splits and Arrow tables, to and from those of `datasets`."""

from dataclasses import asdict, fields, replace
from typing import Any

import pyarrow as pa

from lazyset.compat.bridge.classes import hf
from lazyset.errors import SchemaError
from lazyset.features import Feature, Features
from lazyset.features.cast import to_declared
from lazyset.features.types import Custom, LargeList, List, declared_type, normalize
from lazyset.metadata.info import DatasetInfo


def features_to_hf(features: Features) -> Any:
    converted = {}
    for name, plain in features.to_dict().items():
        try:
            converted.update(hf().Features.from_dict({name: plain}))
        except ValueError as error:
            raise SchemaError(
                f"datasets has no feature for column {name!r}, which is {features[name]}. Cast or remove it first."
            ) from error
    return hf().Features({name: _with_own_features(features[name], each) for name, each in converted.items()})


def _with_own_features(ours: Feature, theirs: Any) -> Any:
    """Returns their feature with the user's own put back, if those are registered. `datasets` takes no others."""
    if isinstance(ours, Custom):
        return ours.own if type(ours.own) in hf().features.features._FEATURE_TYPES.values() else theirs
    if type(theirs) is dict and isinstance(ours, dict):
        return {name: _with_own_features(ours[name], member) for name, member in theirs.items()}
    if isinstance(ours, List) and hasattr(theirs, "feature"):
        theirs.feature = _with_own_features(ours.feature, theirs.feature)
    return theirs


def feature_from_hf(feature: Any) -> Feature:
    if (kind := type(feature)) in (hf().List, hf().LargeList):  # Its items may be of the user's own feature.
        item = normalize(feature.feature)
        return List(item, feature.length) if kind is hf().List else LargeList(item)
    return Features.from_dict(hf().Features({"": feature}).to_dict())[""]


def features_from_hf(features: Any) -> Features:
    return Features(features)


def info_to_hf(info: DatasetInfo, features: Features | None) -> Any:
    converted = hf().DatasetInfo.from_dict(replace(info, features=None).to_dict())
    converted.features = None if features is None else features_to_hf(features)
    return converted


def info_from_hf(info: Any) -> DatasetInfo:
    values = {each.name: getattr(info, each.name) for each in fields(info) if each.name != "features"}
    values["splits"] = info.splits and {str(name): asdict(split) for name, split in info.splits.items()}
    for name in ("version", "supervised_keys"):
        values[name] = values[name] and asdict(values[name])
    return DatasetInfo.from_dict(values).copy()


def split_to_hf(split: object) -> Any:
    if split is None or (name := str(split)) == "all":
        return split and hf().Split.ALL
    try:
        return hf().NamedSplit(name)
    except ValueError:
        return name  # A slice, such as "train[:10%]".


def split_from_hf(split: object) -> str | None:
    return None if split is None else str(split)


def table_to_hf(table: pa.Table, features: Features, theirs: Any) -> pa.Table:
    """Returns the table in the exact types of `datasets`, extension types included, so that it casts nothing."""
    schema, columns = theirs.arrow_schema, []
    for field in schema:
        chunks = [part for chunk in table[field.name].chunks for part in _narrowed(chunk, features[field.name], field)]
        columns.append(pa.chunked_array([chunk.cast(field.type) for chunk in chunks], field.type))
    return pa.Table.from_arrays(columns, schema=schema)


def _narrowed(array: pa.Array, feature: Feature, field: pa.Field) -> list[pa.Array]:
    """Returns the array with 32-bit offsets, in as many chunks as that takes."""
    if (declared := to_declared(pa.chunked_array([array]), feature)).type == declared_type(feature):
        return list(declared.chunks)
    if len(array) == 1:
        raise SchemaError(
            f"One value of column {field.name!r} is over 2 GiB, which {feature} cannot hold in datasets. "
            "Cast the column to large_string, large_binary or LargeList."
        )
    middle = len(array) // 2
    return _narrowed(array[:middle], feature, field) + _narrowed(array[middle:], feature, field)
