"""The four public classes, for the code that they are built from.

Each has methods that return the others, so they cannot all import one another. Each enters itself here instead.
"""

from typing import TYPE_CHECKING, TypeVar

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
    """Returns the class, after entering it in `classes`."""
    setattr(classes, cls.__name__, cls)
    return cls
