"""Jobs and errors on their way between processes."""

import io
import pickle
import sys
import traceback
from collections.abc import Sequence
from contextlib import suppress
from types import ModuleType
from typing import Any

import cloudpickle

from lazyset.errors import WorkerError
from lazyset.plan.identity.code import is_users_file, is_users_module
from lazyset.plan.pickler import Pickler, pickled


class Secret(str):
    """Text that may hold a credential, as a signed URL does."""


class _Pickler(Pickler):
    withheld: list[object]

    def persistent_id(self, value: object) -> int | None:
        if not (type(value) is Secret or hasattr(type(value), "unstrip_protocol")):
            return None
        if not any(each is value for each in self.withheld):
            self.withheld.append(value)
        return next(index for index, each in enumerate(self.withheld) if each is value)


class _Unpickler(pickle.Unpickler):
    withheld: Sequence[object] = ()

    def persistent_load(self, index: int) -> object:
        return self.withheld[index]


def unpickled_job(content: bytes, withheld: Sequence[object]) -> Any:
    unpickler = _Unpickler(io.BytesIO(content))
    unpickler.withheld = withheld
    return unpickler.load()


def _dumps(job: object, withheld: list[object] | None) -> bytes:
    if withheld is None:
        return pickled(job)
    pickler = _Pickler(content := io.BytesIO(), protocol=5)
    pickler.withheld = withheld
    pickler.dump(job)
    return content.getvalue()


def pickled_job(job: object, withheld: list[object] | None = None) -> bytes:
    """Returns a pickle with the user's modules as they are here, if possible. A worker may import another version.

    File systems and secrets hold credentials. For a pickle on a disk, they go in the list `withheld` instead.
    """
    modules = [each for each in list(sys.modules.values()) if _is_from_users_file(each)]
    known = cloudpickle.list_registry_pickle_by_value()
    added = {
        each.__name__: each for each in modules if sys.modules.get(each.__name__) is each and each.__name__ not in known
    }
    try:
        for module in added.values():
            cloudpickle.register_pickle_by_value(module)
        with suppress(Exception):
            return _dumps(job, withheld)
    finally:
        for module in added.values():
            cloudpickle.unregister_pickle_by_value(module)
    return _dumps(job, withheld)


def _is_from_users_file(module: object) -> bool:
    # The file is looked at first, since that answer is remembered, and there are thousands of modules.
    path = vars(module).get("__file__") if isinstance(module, ModuleType) else None
    return bool(path and is_users_file(path) and is_users_module(module))


def portable_error(error: Exception, place: str) -> Exception:
    """Returns the error with its traceback as a note, or a `WorkerError` with its text if it cannot be unpickled."""
    trace = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    error.add_note(f"Raised in {place}:\n{trace}")
    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        return WorkerError("".join(traceback.format_exception_only(error)))
    return error
