"""Passing for the classes of `datasets`, for libraries that test `isinstance`.

transformers, accelerate, trl and sentence-transformers ask `isinstance(x, datasets.Dataset)`. On a no, some raise, and
accelerate silently gives every rank all the rows. They ask the same of features. This is done to get a yes:

1. `isinstance` also reads `x.__class__`. Once `datasets` has been imported, by whoever and whenever, that is a
   stand-in which descends from its class. `type(x)` never changes, and nothing is imported or patched.
2. Those libraries then use a few private attributes of `datasets`, which are supplied here.
3. So do the functions of `datasets` itself. A dataset gives them its rows as `to_hf` would, and a stream refuses.

Within lazyset, write `type(x)` and never `x.__class__`.
"""

import copyreg
import sys
import uuid
from collections.abc import Iterable
from functools import cache
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, NoReturn, Self, cast

from lazyset.classes import classes
from lazyset.compat.bridge.classes import hf, require_theirs, their_class
from lazyset.compat.bridge.indexed import dataset_from_hf, dataset_to_hf
from lazyset.compat.bridge.parts import feature_from_hf, features_to_hf
from lazyset.compat.bridge.streams import stream_from_hf, stream_to_hf
from lazyset.config import cache_folder, settings
from lazyset.features.named import Disguised, Namesakes
from lazyset.features.types import Custom
from lazyset.store.entries import use
from lazyset.streaming.loader_workers import register_with_torch

if TYPE_CHECKING:
    from lazyset.api.dataset import Dataset
    from lazyset.api.stream import IterableDataset


class _StandIn(type):
    """A subclass of one of their classes that does nothing itself: every use of it goes to lazyset's class.

    Only the interpreter's subclass test sees its true bases. IPython, `dir` and `singledispatch` read `__mro__`, and
    get ours. With their class itself, IPython would call `repr`, which finishes deferred work.
    """

    def __getattribute__(cls, name: str) -> Any:
        return getattr(_our_class(cls), name)

    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        return _our_class(cls)(*args, **kwargs)

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, _our_class(cls))

    def __subclasscheck__(cls, subclass: type) -> bool:
        return subclass is cls or issubclass(subclass, _our_class(cls))


def _our_class(stand_in: type) -> Any:
    return type.__getattribute__(stand_in, "_ours")


@cache
def _stand_in(ours: type, theirs: type) -> type:
    if issubclass(ours, theirs):  # The program has put lazyset in `sys.modules` as `datasets`.
        return ours
    return _StandIn(ours.__name__, (theirs,), {"_ours": ours, "__module__": ours.__module__})


def _same(cls: type) -> Any:
    return cls


copyreg.pickle(_StandIn, lambda stand_in: (_same, (_our_class(stand_in),)))


def _apparent_class(instance: Any) -> type:
    ours = type(instance)
    if issubclass(ours, AsStream):
        # `isinstance` reads this first, which is the one chance to tell a torch that was imported after lazyset.
        register_with_torch(AsStream)
    if issubclass(ours, Custom):
        return type(instance.own) if "own" in vars(instance) else ours
    if "datasets" not in sys.modules:
        return ours
    theirs = their_class(ours._their_name() if issubclass(ours, _DisguisedRows) else ours.__name__)
    return ours if theirs is None else _stand_in(ours, theirs)  # type: ignore[arg-type]


Namesakes.apparent_class, Namesakes.their_class, Namesakes.converted = _apparent_class, their_class, feature_from_hf
Namesakes.exported = features_to_hf


class _DisguisedRows(Disguised):
    @classmethod
    def _their_name(cls) -> str:
        raise NotImplementedError


class AsDataset(_DisguisedRows):
    @classmethod
    def _their_name(cls) -> str:
        return "Dataset"

    def to_hf(self) -> Any:
        """Returns a `datasets.Dataset` with the same rows, features, format, split and info.

        Deferred work is finished, and all rows are then held as Arrow data. Values that are already stored so, and in
        order, are shared.
        """
        return dataset_to_hf(cast("Dataset", self))

    @classmethod
    def from_hf(cls, dataset: Any) -> Self:
        """Converts a `datasets.Dataset`, with its features, format, split and info. Its files are read in place."""
        if issubclass(type(dataset), cls):
            return dataset
        require_theirs(dataset, "Dataset")
        return cast(Self, dataset_from_hf(cast("type[Dataset]", cls), dataset))

    @property
    def _format_kwargs(self) -> dict[str, Any]:
        """sentence-transformers finds the present transform here, to wrap it."""
        return dict(cast("Dataset", self)._format.options)

    @property
    def _format_type(self) -> str | None:
        return cast("Dataset", self)._format.type

    def _estimate_nbytes(self) -> int:
        """Returns the size of the rows, from which scripts choose a number of shards."""
        return cast("Dataset", self).data.nbytes

    def _get_cache_file_path(self, fingerprint: str) -> str:
        """Returns where trl's DPO trainer keeps reference log probabilities. It must be the same on every rank."""
        path = cache_folder("results") / f"{fingerprint if settings.caching else uuid.uuid4().hex}.arrow"
        use(path, self)
        return str(path)

    # For `datasets.concatenate_datasets` and `interleave_datasets`. `_data` is in row order, so it needs no indices.
    _indices = None

    @property
    def _data(self) -> Any:
        return self.to_hf().data

    def _select_with_indices_mapping(self, indices: Iterable[int]) -> Any:
        return self.to_hf()._select_with_indices_mapping(indices)


class AsStream(_DisguisedRows):
    @classmethod
    def _their_name(cls) -> str:
        return "IterableDataset"

    def to_hf(self) -> Any:
        """Returns a `datasets.IterableDataset` that reads this stream's present epoch, from its start, on every pass.

        It has one shard, unless every step here takes one row at a time.
        """
        return stream_to_hf(cast("IterableDataset", self))

    @classmethod
    def from_hf(cls, dataset: Any) -> Self:
        """Converts a `datasets.IterableDataset`, whose present epoch is read, from its start, on every pass.

        It has one shard, unless every step there takes one row at a time.
        """
        if issubclass(type(dataset), cls):
            return dataset
        require_theirs(dataset, "IterableDataset")
        return cast(Self, stream_from_hf(cast("type[IterableDataset]", cls), dataset))

    @property
    def _formatting(self) -> Any:
        """trl reads the format here, to restore it after packing."""
        name = cast("IterableDataset", self)._format.type
        return name and SimpleNamespace(format_type=name)

    @property
    def _ex_iterable(self) -> NoReturn:
        raise AttributeError(
            "This function of `datasets` cannot read a lazyset stream. "
            "Use lazyset's function of the same name, or call to_hf() on the stream first."
        )

    _distributed = _ex_iterable


class AsSplits(_DisguisedRows):
    @classmethod
    def _their_name(cls) -> str:
        streams = any(base.__name__ == "IterableDatasetDict" for base in cls.__mro__)
        return "IterableDatasetDict" if streams else "DatasetDict"

    def to_hf(self) -> Any:
        """Returns the dict of `datasets`, with each split converted by its own `to_hf`."""
        splits = cast(dict[str, Any], self).items()
        converted = {name: rows.to_hf() if isinstance(rows, AsDataset | AsStream) else rows for name, rows in splits}
        return getattr(hf(), self._their_name())(converted)

    @classmethod
    def from_hf(cls, dataset: Any) -> Self:
        """Converts the dict of `datasets`, with each split converted by `from_hf`."""
        if issubclass(type(dataset), cls):
            return dataset
        require_theirs(dataset, cls._their_name())
        return cast(Any, cls)({str(name): from_hf(split) for name, split in dataset.items()})


def from_hf(source: Any) -> Any:
    """Converts a dataset, a stream or a dict of `datasets`, with its features, format, split and info.

    Order is kept. A dataset's files are read in place, and a stream is read on every pass.
    """
    for cls in (classes.Dataset, classes.IterableDataset, classes.DatasetDict, classes.IterableDatasetDict):
        if isinstance(source, their_class(cls.__name__) or cls):
            return cls.from_hf(source)
    raise TypeError(f"from_hf takes a dataset, a stream or a dict of `datasets`, not a {type(source).__name__}.")
