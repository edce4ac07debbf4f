"""Jobs and errors on their way between processes."""

import pickle
import sys
import traceback
from contextlib import suppress

import cloudpickle

from lazyset.errors import WorkerError
from lazyset.plan.identity.code import is_users_module


def pickled_job(job: object) -> bytes:
    """Returns a pickle with the user's modules as they are here, if possible. A worker may import another version."""
    modules = [each for each in list(sys.modules.values()) if is_users_module(each) and getattr(each, "__file__", None)]
    known = cloudpickle.list_registry_pickle_by_value()
    added = {
        each.__name__: each for each in modules if sys.modules.get(each.__name__) is each and each.__name__ not in known
    }
    try:
        for module in added.values():
            cloudpickle.register_pickle_by_value(module)
        with suppress(Exception):
            return cloudpickle.dumps(job, protocol=5)
    finally:
        for module in added.values():
            cloudpickle.unregister_pickle_by_value(module)
    return cloudpickle.dumps(job, protocol=5)


def portable_error(error: Exception, place: str) -> Exception:
    """Returns the error with its traceback as a note, or a `WorkerError` with its text if it cannot be unpickled."""
    trace = "".join(traceback.format_tb(error.__traceback__)).rstrip()
    error.add_note(f"Raised in {place}:\n{trace}")
    try:
        pickle.loads(cloudpickle.dumps(error))
    except Exception:
        return WorkerError("".join(traceback.format_exception_only(error)))
    return error
