"""Conversions to and from the objects of `datasets`."""

from typing import Any

from lazyset.api.bridge.classes import their_class


def from_hf(source: Any) -> Any:
    """A dataset, a stream or a dict of `datasets` as lazyset's, with its features, format, split and info.

    Order is kept. A dataset's files are read in place, and a stream is read on every pass.
    """
    # Only now, since these classes are built on this module.
    from lazyset.api.dataset import Dataset
    from lazyset.api.dicts import DatasetDict, IterableDatasetDict
    from lazyset.api.stream import IterableDataset

    for cls in (Dataset, IterableDataset, DatasetDict, IterableDatasetDict):
        if isinstance(source, their_class(cls.__name__) or cls):
            return cls.from_hf(source)
    raise TypeError(f"from_hf takes a dataset, a stream or a dict of `datasets`, not a {type(source).__name__}.")
