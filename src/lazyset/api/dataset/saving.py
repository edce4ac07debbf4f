"""Saved datasets, in the layout of `datasets`."""

from lazyset.api.dataset.base import Indexed


class Saving(Indexed):
    pass
