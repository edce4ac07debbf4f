"""Pickles that hold the user's functions by value."""

import io
import marshal
from types import CodeType, FunctionType
from typing import Any

import cloudpickle


class Pickler(cloudpickle.Pickler):
    """From Python 3.14 on, an annotation may name what does not exist. Such a function travels without any."""

    def reducer_override(self, value: object) -> Any:
        if type(value) is CodeType:  # cloudpickle would drop its file's name, which tracebacks and proofs need.
            return marshal.loads, (marshal.dumps(value),)
        try:
            return super().reducer_override(value)
        except NameError:
            if type(value) is not FunctionType:
                raise
            bare = FunctionType(value.__code__, value.__globals__, None, value.__defaults__, value.__closure__)
            for name in ("__name__", "__qualname__", "__module__", "__doc__", "__kwdefaults__", "__dict__"):
                setattr(bare, name, getattr(value, name))
            return super().reducer_override(bare)


def pickled(value: object) -> bytes:
    """Returns a pickle that plain `pickle` loads."""
    Pickler(content := io.BytesIO(), protocol=5).dump(value)
    return content.getvalue()
