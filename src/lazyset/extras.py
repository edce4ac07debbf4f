"""Importing the optional packages, on first use."""

from importlib import import_module
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        if error.name != module.partition(".")[0]:
            raise
        raise ImportError(f"This needs {error.name}. Install it with: pip install 'lazyset[{extra}]'") from None
