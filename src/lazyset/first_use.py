"""`import lazyset` loads nothing. The first use of a name or a submodule loads the library, numpy and pyarrow.

It is loaded whole, because some submodules exist only as aliases, and others are given names by those.
"""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

_PUBLIC = "lazyset.public"
_LOAD_THEMSELVES = (_PUBLIC, "lazyset.__main__")


def load() -> ModuleType:
    return import_module(_PUBLIC)


def watch_submodules() -> None:
    sys.meta_path.insert(0, _FirstSubmodule())


class _FirstSubmodule:
    """Stands in for a submodule that is imported before the library is loaded, and then gives way to the real one."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name.startswith("lazyset.") and name not in _LOAD_THEMSELVES and _PUBLIC not in sys.modules:
            return ModuleSpec(name, self)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, stand_in: ModuleType) -> None:
        del sys.modules[stand_in.__name__]
        load()
        import_module(stand_in.__name__)
