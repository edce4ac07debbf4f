"""The verbosity controls of `datasets`. lazyset itself logs nothing: it raises, warns, or shows a progress bar."""

import logging
from logging import CRITICAL, DEBUG, ERROR, FATAL, INFO, NOTSET, WARN, WARNING

log_levels = {"debug": DEBUG, "info": INFO, "warning": WARNING, "error": ERROR, "critical": CRITICAL}


def get_logger(name: str | None = None) -> logging.Logger:
    """The standard logger of this name, by default `lazyset`."""
    return logging.getLogger(name or "lazyset")


def get_verbosity() -> int:
    """The level of the `lazyset` logger."""
    return get_logger().getEffectiveLevel()


def set_verbosity(verbosity: int) -> None:
    """Set the level of the `lazyset` logger."""
    get_logger().setLevel(verbosity)


def set_verbosity_debug() -> None:
    """Set the level to `DEBUG`."""
    set_verbosity(DEBUG)


def set_verbosity_info() -> None:
    """Set the level to `INFO`."""
    set_verbosity(INFO)


def set_verbosity_warning() -> None:
    """Set the level to `WARNING`."""
    set_verbosity(WARNING)


def set_verbosity_error() -> None:
    """Set the level to `ERROR`."""
    set_verbosity(ERROR)


def enable_propagation() -> None:
    """Pass the `lazyset` logger's records on to the root logger."""
    get_logger().propagate = True


def disable_propagation() -> None:
    """Keep the `lazyset` logger's records from the root logger."""
    get_logger().propagate = False


__all__ = [
    "CRITICAL",
    "DEBUG",
    "ERROR",
    "FATAL",
    "INFO",
    "NOTSET",
    "WARN",
    "WARNING",
    "disable_propagation",
    "enable_propagation",
    "get_logger",
    "get_verbosity",
    "log_levels",
    "set_verbosity",
    "set_verbosity_debug",
    "set_verbosity_error",
    "set_verbosity_info",
    "set_verbosity_warning",
]
