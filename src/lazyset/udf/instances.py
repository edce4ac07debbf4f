"""A class that is given to `map` or `filter`: each process builds an instance when it first has a row to compute."""

import inspect
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

_BUILDING_NOTE = "While building"


class Instance:
    """Stands for an instance of a class, and is called as that is."""

    def __init__(self, cls: type, init_kwargs: Mapping[str, Any]) -> None:
        self.func, self.init_kwargs = cls, dict(init_kwargs)
        self._by_process: dict[int, Callable[..., Any]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.func, self.init_kwargs)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if (process := os.getpid()) not in self._by_process:
            try:
                self._by_process[process] = self.func(**self.init_kwargs)
            except Exception as error:
                error.add_note(f"{_BUILDING_NOTE} a {self.func.__name__} from init_kwargs.")
                raise
        return self._by_process[process](*args, **kwargs)

    def release(self) -> None:
        self._by_process.clear()


class AsyncInstance(Instance):
    async def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return await super().__call__(*args, **kwargs)


def instance_of(function: Any, init_kwargs: Mapping[str, Any] | None) -> Any:
    """Returns an `Instance` for a class whose instances can be called. Anything else is returned as it is."""
    if isinstance(function, type) and any("__call__" in vars(base) for base in function.__mro__):
        kind = AsyncInstance if inspect.iscoroutinefunction(function.__call__) else Instance
        return kind(function, init_kwargs or {})
    if init_kwargs is not None:
        raise TypeError("init_kwargs is for a class with a __call__ method. For a function's arguments, use fn_kwargs.")
    return function


@contextmanager
def temporary_instance(function: Any, init_kwargs: Mapping[str, Any] | None) -> Iterator[Any]:
    """Yields what `instance_of` returns, and then lets go of what was built, so that a model's memory is freed."""
    instance = instance_of(function, init_kwargs)
    try:
        yield instance
    finally:
        if instance is not function:
            instance.release()


def init_kwargs_in(function: Callable[..., Any]) -> list[dict[str, Any]]:
    """Returns the `init_kwargs` of an instance, or of those that a `partial` is given."""
    return [each.init_kwargs for each in (function, *getattr(function, "args", ())) if isinstance(each, Instance)]


def came_from_building(error: BaseException) -> bool:
    return any(note.startswith(_BUILDING_NOTE) for note in getattr(error, "__notes__", ()))
