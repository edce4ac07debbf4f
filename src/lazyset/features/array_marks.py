"""The Arrow extension types by which `datasets` knows an `ArrayND`.

In a file, an extension type is two entries in its field's metadata. lazyset reads and writes those and registers no
type, since that would take the name from `datasets`. Once `datasets` is imported, pyarrow makes types of them.
"""

import json

import pyarrow as pa

from lazyset.features.dtypes import is_list
from lazyset.features.types import ARRAYS, ArrayND, Feature, LargeList, List, declared_type

_NAME, _PARAMETERS = b"ARROW:extension:name", b"ARROW:extension:metadata"
_NAMES: dict[type[ArrayND], bytes] = {
    kind: f"datasets.features.features.{kind.__name__}ExtensionType".encode() for kind in ARRAYS
}
_KINDS = {name: kind for kind, name in _NAMES.items()}


def marked_field(name: str, feature: Feature) -> pa.Field:
    """Returns a field of the declared type, with the mark on each array in it."""
    match feature:
        case ArrayND():
            mark = {_NAME: _NAMES[type(feature)], _PARAMETERS: json.dumps([feature.shape, feature.dtype])}
            return pa.field(name, declared_type(feature), metadata=mark)
        case LargeList():
            return pa.field(name, pa.large_list(marked_field("item", feature.feature)))
        case List():
            return pa.field(name, pa.list_(marked_field("item", feature.feature), feature.length))
        case dict():
            return pa.field(name, pa.struct([marked_field(*member) for member in feature.items()]))
    return pa.field(name, declared_type(feature))


def with_marked_arrays(feature: Feature, field: pa.Field) -> Feature:
    """Returns the feature that was read from a field's type, with an `ArrayND` wherever the field has the mark."""
    if isinstance(feature, dict) and pa.types.is_struct(field.type):
        return {member.name: with_marked_arrays(feature[member.name], member) for member in field.type}
    if not isinstance(feature, List):
        return feature
    if (array := _marked_array(field)) is not None:
        return array
    if is_list(field.type):
        feature.feature = with_marked_arrays(feature.feature, field.type.value_field)
    return feature


def _marked_array(field: pa.Field) -> ArrayND | None:
    mark = field.metadata or {}
    if isinstance(field.type, pa.ExtensionType):
        mark = {_NAME: field.type.extension_name.encode(), _PARAMETERS: field.type.__arrow_ext_serialize__()}
    try:
        return _KINDS[mark[_NAME]](*json.loads(mark[_PARAMETERS]))
    except (KeyError, TypeError, ValueError):
        return None
