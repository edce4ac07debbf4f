"""The four public classes, for the code that they are built from.

Each has methods that return the others, so they cannot all import one another. Each enters itself here instead.
"""

from inspect import CO_VARKEYWORDS
from types import FunctionType
from typing import TYPE_CHECKING, TypeVar

from lazyset.options import naming_nearest_option

if TYPE_CHECKING:
    from lazyset.api import dataset, dicts, stream

Class = TypeVar("Class", bound=type)


class _PublicClasses:
    Dataset: "type[dataset.Dataset]"
    IterableDataset: "type[stream.IterableDataset]"
    DatasetDict: "type[dicts.DatasetDict]"
    IterableDatasetDict: "type[dicts.IterableDatasetDict]"


classes = _PublicClasses()


def public_class(cls: Class) -> Class:
    """Returns the class, after entering it in `classes` and having its methods explain an unknown keyword."""
    members = {name: member for base in reversed(cls.__mro__) for name, member in vars(base).items()}
    for name, member in members.items():
        function = member.__func__ if isinstance(member, classmethod | staticmethod) else member
        if name[0] != "_" and isinstance(function, FunctionType) and not function.__code__.co_flags & CO_VARKEYWORDS:
            checked = naming_nearest_option(function)
            setattr(cls, name, checked if function is member else type(member)(checked))
    setattr(classes, cls.__name__, cls)
    return cls
