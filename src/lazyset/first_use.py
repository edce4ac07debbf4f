"""`import lazyset` loads nothing. The first use of a name or a submodule loads the library, numpy and pyarrow.

It is loaded whole, because some submodules exist only as aliases, and others are given names by those.
"""

import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType

_PACKAGE, _PUBLIC = "lazyset", "lazyset.public"
_LOAD_THEMSELVES = (_PUBLIC, "lazyset.__main__")


def load() -> ModuleType:
    """While another thread is loading it, this waits."""
    return import_module(_PUBLIC)


def watch_submodules() -> None:
    sys.meta_path.insert(0, _StandIn())


class _StandIn:
    """Answers for a submodule that cannot be imported as usual, and then gives way to the real one."""

    def find_spec(self, name: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        root = name.partition(".")[0]
        if path is None or sys.modules.get(root) is not sys.modules.get(_PACKAGE, self) or name in _LOAD_THEMSELVES:
            return None
        renamed = root != _PACKAGE  # As by `sys.modules["datasets"] = lazyset`.
        unloaded = _PUBLIC not in sys.modules
        awaited = not unloaded and _is_loading() and PathFinder.find_spec(name, path) is None
        return ModuleSpec(name, self) if renamed or unloaded or awaited else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, stand_in: ModuleType) -> None:
        name = stand_in.__name__
        del sys.modules[name]
        load()
        if _is_loading():
            raise ModuleNotFoundError(f"No module named {name!r}", name=name)
        sys.modules[name] = import_module(f"{_PACKAGE}.{name.partition('.')[2]}")


def _is_loading() -> bool:
    return getattr(sys.modules[_PUBLIC].__spec__, "_initializing", False)
