"""`install()`: the real `datasets` stays in place, and its entry points give lazyset's datasets."""

import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial, wraps
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from lazyset.compat.bridge.arguments import as_ours, as_theirs, holds_ours, is_theirs, plans_in
from lazyset.compat.bridge.classes import hf, their_class
from lazyset.compat.disguise import from_hf
from lazyset.compat.startup.sitecustomize import FOLDER, AfterImport
from lazyset.config import settings
from lazyset.errors import (
    DatasetGenerationError,
    DatasetNotFoundError,
    FallbackWarning,
    MissingIndex,
    SchemaError,
    UnsupportedError,
)
from lazyset.plan.nodes import sources

_FUNCTIONS = {
    "datasets.load": "load_dataset load_dataset_builder load_from_disk",
    "datasets.combine": "concatenate_datasets interleave_datasets",
    "datasets.distributed": "split_dataset_by_node",
}
_TAKE_DATASETS = "concatenate_datasets", "interleave_datasets", "split_dataset_by_node"
_SETTINGS = {
    "datasets.fingerprint": "disable_caching enable_caching",
    "datasets.utils.tqdm": "disable_progress_bars enable_progress_bars",
}
"""These act on both libraries."""
_CLASSES = "Dataset", "IterableDataset", "DatasetDict"
_ABSENT = object()

_undo: list[Callable[[], object]] = []
_announced: set[str] = set()


def install() -> None:
    """Makes `datasets` load, build and combine lazyset's datasets, for every package and for new Python processes.

    It may be called before or after `datasets` is imported. What lazyset cannot do is left to `datasets`, with a
    `FallbackWarning`. If `datasets` is not installed, importing it gives lazyset.
    """
    if _undo:
        return
    path = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(dict.fromkeys([FOLDER, *(path.split(os.pathsep) if path else ())]))
    _undo.append(_leave_python_path)
    if "datasets" in sys.modules:
        _switch()
    elif find_spec("datasets") is None:
        sys.modules["datasets"] = sys.modules["lazyset"]
        _undo.append(partial(sys.modules.pop, "datasets", None))
    else:
        sys.meta_path.insert(0, AfterImport(_switch))


def uninstall() -> None:
    """Undoes `install()`. The datasets that were made meanwhile stay lazyset's."""
    sys.meta_path[:] = [finder for finder in sys.meta_path if type(finder).__name__ != AfterImport.__name__]
    _leave_python_path()
    _announced.clear()
    while _undo:
        _undo.pop()()


def _leave_python_path() -> None:
    rest = [entry for entry in os.environ.pop("PYTHONPATH", FOLDER).split(os.pathsep) if entry != FOLDER]
    if rest:
        os.environ["PYTHONPATH"] = os.pathsep.join(rest)


def _switch() -> None:
    lazyset = sys.modules["lazyset"]
    if their_class("Dataset") in (None, lazyset.Dataset):  # A project's own package of that name, or lazyset itself.
        return
    for name, theirs in _members(_FUNCTIONS):
        ours = getattr(lazyset, name, None) or getattr(lazyset.distributed, name)
        _rebind(theirs, _switched(theirs, ours, name))
    for name, theirs in _members(_SETTINGS):
        _rebind(theirs, _both(theirs, getattr(lazyset, name)))
    _adopt_settings()
    for owner in _CLASSES:
        _switch_constructors(their_class(owner), getattr(lazyset, owner))
    for owner in ("DatasetDict", "IterableDatasetDict"):  # Theirs reaches into the private methods of each split.
        splits: Any = their_class(owner)
        _replace(splits, "push_to_hub", _for_our_splits(splits.push_to_hub, getattr(lazyset, owner)))
        _take_their_splits(getattr(lazyset, owner))
    _replace(lazyset.Dataset, "to_tf_dataset", _through_to_hf("to_tf_dataset"))
    _replace(hf().Dataset, "__init__", _with_their_arguments(hf().Dataset.__init__))
    _rebind(hf().table.concat_tables, _with_their_arguments(hf().table.concat_tables))
    _rebind(cast := hf().features.features.cast_to_python_objects, _with_a_column_as_a_list(cast, lazyset.Column))
    _descend(DatasetGenerationError, hf().exceptions.DatasetGenerationError)
    _descend(SchemaError, hf().exceptions.DatasetGenerationError)
    _descend(MissingIndex, hf().search.MissingIndex)
    their_class("Column").register(lazyset.Column)  # type: ignore[union-attr]


def _adopt_settings() -> None:
    """Turns off in lazyset what the program has already turned off in `datasets`."""
    for name, is_on in (("caching", hf().is_caching_enabled()), ("progress_bars", hf().is_progress_bar_enabled())):
        if getattr(settings, name) and not is_on:
            setattr(settings, name, False)
            _undo.append(partial(setattr, settings, name, True))


def _members(names_by_module: dict[str, str]) -> Iterator[tuple[str, Any]]:
    for module, names in names_by_module.items():
        yield from ((name, getattr(import_module(module), name)) for name in names.split())


def _switch_constructors(theirs: Any, ours: type) -> None:
    for name, member in list(vars(theirs).items()):
        if name.startswith(("from_", "load_from_")) and name != "from_spark" and hasattr(ours, name):
            switched = _switched(member.__func__, getattr(ours, name), f"{ours.__name__}.{name}", theirs)
            _replace(theirs, name, type(member)(switched))


def _switched(theirs: Callable[..., Any], ours: Callable[..., Any], name: str, owner: type | None = None) -> Any:
    """Returns a function that calls ours, unless `datasets` itself is calling, or only `datasets` can do the work."""
    is_class_method = owner is not None and isinstance(vars(owner)[theirs.__name__], classmethod)

    @wraps(theirs)
    def switched(*args: Any, **kwargs: Any) -> Any:
        caller = sys._getframe(1).f_globals.get("__name__") or ""
        is_for_a_subclass = is_class_method and args[0] is not owner
        takes_only_theirs = name in _TAKE_DATASETS and not holds_ours([args, kwargs])
        if not _undo or caller.partition(".")[0] == "datasets" or is_for_a_subclass or takes_only_theirs:
            return theirs(*args, **kwargs)
        try:
            if name.startswith("load_dataset"):
                _refuse_the_hub_if_offline(args[0] if args else kwargs.get("path", "."))
            return _with_whole_shards(ours(*as_ours(args[is_class_method:]), **as_ours(kwargs)))
        except (UnsupportedError, DatasetNotFoundError) as error:  # `datasets` may still have it in its own cache.
            reason = str(error)
        result = theirs(*as_theirs(args), **as_theirs(kwargs))
        _announce(name, reason)
        return result

    return switched


def _refuse_the_hub_if_offline(path: Any) -> None:
    """Raises if only `datasets` is offline, as with `HF_DATASETS_OFFLINE`, which the Hub's client does not read."""
    is_offline_alone = hf().config.HF_HUB_OFFLINE and not import_module("huggingface_hub.constants").HF_HUB_OFFLINE
    if is_offline_alone and path not in hf().packaged_modules._PACKAGED_DATASETS_MODULES and not os.path.exists(path):
        raise UnsupportedError("`datasets` is offline, and the Hub's client is not. HF_HUB_OFFLINE=1 sets both.")


def _with_whole_shards(result: Any) -> Any:
    """Returns the result, whose streams never cut a shard. Packages idle the ranks beyond `n_shards`."""
    for plan in plans_in(result):
        for source in sources(plan):
            source.keeps_shards_whole = True
    if hasattr(type(result), "as_streaming_dataset"):
        result.keeps_shards_whole = True
    return result


def _both(theirs: Callable[[], None], ours: Callable[[], None]) -> Callable[[], None]:
    @wraps(theirs)
    def both() -> None:
        theirs()
        if _undo:
            ours()

    return both


def _for_our_splits(theirs: Callable[..., Any], ours: type) -> Callable[..., Any]:
    @wraps(theirs)
    def method(splits: Any, *args: Any, **kwargs: Any) -> Any:
        if holds_ours(dict(splits)):
            return getattr(ours(as_ours(dict(splits))), theirs.__name__)(*args, **kwargs)
        return theirs(splits, *args, **kwargs)

    return method


def _take_their_splits(ours: type) -> None:
    """Has our dict convert a real dataset that is put into it, such as `Dataset(table)`."""

    def set_split(splits: Any, name: str, rows: Any) -> None:
        dict.__setitem__(splits, name, from_hf(rows) if is_theirs(rows) else rows)

    def update(splits: Any, /, *args: Any, **kwargs: Any) -> None:
        for name, rows in dict(*args, **kwargs).items():
            splits[name] = rows

    _replace(ours, "__setitem__", set_split)
    _replace(ours, "update", update)


def _with_their_arguments(theirs: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(theirs)
    def converting(*args: Any, **kwargs: Any) -> Any:
        return theirs(*as_theirs(args), **as_theirs(kwargs))

    return converting


def _with_a_column_as_a_list(theirs: Callable[..., Any], column: Any) -> Callable[..., Any]:
    """Returns a function that keeps `datasets` from making one array of a column, whose lists may differ in length."""

    @wraps(theirs)
    def converting(obj: Any, *args: Any, **kwargs: Any) -> Any:
        return theirs(list(obj) if type(obj) is column else obj, *args, **kwargs)

    return converting


def _through_to_hf(name: str) -> Callable[..., Any]:
    def method(dataset: Any, *args: Any, **kwargs: Any) -> Any:
        _announce(name, f"lazyset has no {name}.")
        return getattr(dataset.to_hf(), name)(*args, **kwargs)

    return method


def _announce(name: str, reason: str) -> None:
    if name not in _announced:
        _announced.add(name)
        warnings.warn(f"{name} was left to `datasets`, because lazyset could not do it: {reason}", FallbackWarning, 3)


def _rebind(old: Any, new: Any) -> None:
    """Replaces a function in every module that has imported it, and undoes that for those that import it later too."""

    def swap(found: Any, put: Any) -> None:
        for module in list(sys.modules.values()):
            with suppress(AttributeError):
                names = object.__getattribute__(module, "__dict__")  # A lazy module would load on any other access.
                names.update({name: put for name, value in list(names.items()) if value is found})

    swap(old, new)
    _undo.append(partial(swap, new, old))


def _descend(ours: type[Exception], theirs: type[Exception]) -> None:
    """Has `except theirs` catch our error. It reads the true class, so a disguise would not do."""
    _undo.append(partial(setattr, ours, "__bases__", ours.__bases__))
    ours.__bases__ += (theirs,)


def _replace(owner: type, name: str, member: object) -> None:
    old = vars(owner).get(name, _ABSENT)
    setattr(owner, name, member)
    _undo.append(partial(delattr, owner, name) if old is _ABSENT else partial(setattr, owner, name, old))
