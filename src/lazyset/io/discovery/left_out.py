"""Telling the user of files that were found and not loaded."""

import warnings
from collections.abc import Sequence

from lazyset.errors import DataWarning
from lazyset.io.fs.files import DataFile


def warn_left_out(files: Sequence[DataFile], reason: str, way_out: str = "To choose, pass data_files=.") -> None:
    if files:
        which = f"{str(files[0])!r} was" if len(files) == 1 else f"{len(files)} files, such as {str(files[0])!r}, were"
        warnings.warn(f"{which} left out: {reason}. {way_out}", DataWarning, stacklevel=2)
