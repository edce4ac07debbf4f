"""Switches `datasets` as soon as a process imports it. Until then it imports nothing of lazyset's."""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec
from types import ModuleType

FOLDER = os.path.dirname(os.path.abspath(__file__))


class AfterImport:
    """A finder that has a function called once `datasets` has been imported, and then removes itself."""

    def __init__(self, then: Callable[[], object]) -> None:
        self._then, self._is_looking = then, False

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name != "datasets" or self._is_looking:
            return None
        self._is_looking = True
        try:
            spec = find_spec(name)
        finally:
            self._is_looking = False
        if spec is None or spec.loader is None or spec.origin is None:
            return spec
        run = spec.loader.exec_module

        def run_then_switch(module: ModuleType) -> None:
            run(module)
            if self in sys.meta_path:
                sys.meta_path.remove(self)
                self._then()

        spec.loader.exec_module = run_then_switch  # type: ignore[method-assign]
        return spec


def _install() -> None:
    # The process may be of another environment. One that has begun to import lazyset could not do so again here.
    if find_spec("lazyset") and hasattr(lazyset := import_module("lazyset"), "install"):
        lazyset.install()


def _run_the_hidden_one() -> None:
    others = [entry for entry in sys.path if os.path.abspath(entry) != FOLDER]
    if (spec := PathFinder.find_spec(__name__, others)) and spec.loader:
        spec.loader.exec_module(module_from_spec(spec))


if __name__ == "sitecustomize":
    if find_spec("datasets"):
        sys.meta_path.insert(0, AfterImport(_install))
    else:
        _install()
    _run_the_hidden_one()
