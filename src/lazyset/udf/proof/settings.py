"""The listed libraries' global settings. They count in a proved function's identity, and travel with it."""

import decimal
import locale
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from typing import TypeVar

import numpy as np

T = TypeVar("T")

_OF_PILLOW = (("PIL.ImageFile", "LOAD_TRUNCATED_IMAGES"), ("PIL.Image", "MAX_IMAGE_PIXELS"))


class LibrarySettings:
    """A snapshot of the settings, taken when this object is made."""

    def __init__(self, *, pillow: bool) -> None:
        pillow = pillow and find_spec("PIL") is not None
        self._globals = {place: getattr(import_module(place[0]), place[1]) for place in _OF_PILLOW if pillow}
        arithmetic = decimal.getcontext()
        self._errors, self._printing = np.geterr(), np.get_printoptions()
        self.content = (
            list(self._globals.values()),
            (self._errors, self._printing),
            (
                arithmetic.prec,
                arithmetic.rounding,
                sorted(trap.__name__ for trap, on in arithmetic.traps.items() if on),
            ),
            locale.setlocale(locale.LC_TIME),
        )
        self._arithmetic = arithmetic.copy()

    def apply_to(self, work: Callable[[], T]) -> T:
        """Returns `work()`, run under these settings. A global is touched only if it has been changed since."""
        present = {(module, name): getattr(import_module(module), name) for module, name in self._globals}
        changed = [place for place, value in present.items() if value != self._globals[place]]
        try:
            for module, name in changed:
                setattr(sys.modules[module], name, self._globals[module, name])
            with np.errstate(**self._errors), np.printoptions(**self._printing), decimal.localcontext(self._arithmetic):
                return work()
        finally:
            for module, name in changed:
                setattr(sys.modules[module], name, present[module, name])
