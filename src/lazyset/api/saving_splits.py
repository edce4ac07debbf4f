"""Saved dicts of datasets, in the layout of `datasets`."""

from typing import Any


class SavingSplits(dict[str, Any]):
    pass
