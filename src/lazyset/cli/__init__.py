"""The `lazyset` command."""

import os
import sys
import traceback
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from lazyset.cli.interrupts import INTERRUPTED, interruptible
from lazyset.cli.messages import UsageError, explained, say
from lazyset.cli.output import discard_output
from lazyset.cli.parser import build_parser
from lazyset.cli.running import run
from lazyset.config import settings

_FAILED, _MISUSED = 1, 2


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command, by default the one in `sys.argv`, and returns its exit code."""
    parser, words, arguments = build_parser(), list(sys.argv[1:] if argv is None else argv), None
    if sys.stdout is None:  # The shell has closed it.
        sys.stdout = open(os.devnull, "w")  # noqa: SIM115
    if not words:
        parser.print_help(sys.stderr)
        return _MISUSED
    try:
        if words[0] == "run" and words[1:2] not in (["-h"], ["--help"]):  # The other words are the program's own.
            return run(words[1:])
        arguments = parser.parse_args(words)
        arguments.owns_process = argv is None
        with interruptible(), _tidy_stderr():
            return arguments.run(arguments)
    except SystemExit as done:  # After --help or --version.
        return int(done.code or 0)
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        if arguments and arguments.traceback:
            for line in traceback.format_exc().splitlines():
                say(line)
        say(explained(error), "error")
        return _MISUSED if isinstance(error, UsageError) else _FAILED
    finally:
        try:
            sys.stdout.flush()
        except OSError:
            discard_output()


@contextmanager
def _tidy_stderr() -> Iterator[None]:
    """Prints each warning once, as one line, and allows progress bars only on a terminal."""
    said: set[str] = set()

    def warn(message: Warning | str, *details: object, **more: object) -> None:
        if (text := explained(Warning(message))) not in said:
            said.add(text)
            say(text, "warning")

    bars = settings.progress_bars
    settings.progress_bars = bars and sys.stderr.isatty()
    try:
        with warnings.catch_warnings():
            warnings.showwarning = warn
            yield
    finally:
        settings.progress_bars = bars
