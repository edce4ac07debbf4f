"""Nearest neighbours, with FAISS."""

from lazyset.api.dataset.base import Indexed


class Searching(Indexed):
    pass
