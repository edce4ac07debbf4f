"""Knows whether this process was forked from one that had loaded Polars. It imports no engine."""

import os
import sys

_inherited = False


def inherited_polars() -> bool:
    return _inherited


def _note_fork() -> None:
    global _inherited
    _inherited = "polars" in sys.modules


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_note_fork)
