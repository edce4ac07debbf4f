"""`lazyset run`: a script or a module, run as Python runs it, with `datasets` switched to lazyset."""

import os
import subprocess
import sys
from collections.abc import Sequence

from lazyset.cli.messages import UsageError
from lazyset.compat.switch import install

USAGE = "lazyset run SCRIPT [ARGS...] | lazyset run -m MODULE [ARGS...]"


def run(words: Sequence[str]) -> int:
    """Returns the program's exit code, unless this process can become the program."""
    if not words or list(words) == ["-m"]:
        raise UsageError(f"Name a script or a module: {USAGE}")
    install()  # A new Python inherits the switch.
    command = [sys.executable, *words]
    if sys.platform != "win32":
        sys.stdout.flush()
        os.execv(sys.executable, command)
    return subprocess.call(command)
