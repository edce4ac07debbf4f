"""The Hugging Face `datasets` API on a lazy query engine, backed by Polars and DuckDB."""

import typing as _typing
from importlib import import_module as _import_module

from lazyset import first_use as _first_use

__version__ = "0.1.0"

if _typing.TYPE_CHECKING:
    from lazyset.public import *  # noqa: F403
else:

    def __getattr__(name: str) -> object:
        if name.startswith("__") and name != "__all__":  # Tools probe every module for such names.
            raise AttributeError(f"module 'lazyset' has no attribute {name!r}")
        return _first_use.load().look_up(name)


def __dir__() -> list[str]:
    _first_use.load()
    return list(globals())


def load_ipython_extension(shell: object) -> None:
    """What `%load_ext lazyset` calls. It adds `%sql` and `%%sql`."""
    _import_module("lazyset.magic").register(shell)  # Only now, since it needs IPython.


_first_use.watch_submodules()
