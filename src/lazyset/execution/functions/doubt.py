"""The ways in which a function may depend on when it runs."""

from enum import Flag, auto


class Doubt(Flag):
    NONE = 0
    READS = auto()
    """It looks at files, the clock or the environment."""
    WRITES = auto()
    """It prints, writes files, or talks to other processes."""
    CHANGES_FILES = auto()
    """The kind of writing that replaying its results would leave undone."""
    RANDOM = auto()
    MEMORY = auto()
    """It changes what it captures, or is likely to."""
    SHARED = auto()
    """A copy of it would still use some of the original's values."""
    UNFROZEN = auto()
    """It cannot be copied, or not cheaply."""
