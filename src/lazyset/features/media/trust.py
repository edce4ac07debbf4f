"""Restricting which paths a feature's media may follow, and whether they are decoded."""

import copy

from lazyset.features.media.base import Media
from lazyset.features.schema import Features
from lazyset.features.types import STORED_MEDIA, Leaf, replace_leaves


def untrusted(features: Features, *, remote: bool) -> Features:
    """Returns features whose media may point to local files, or with `remote` to nothing outside the data."""
    return _with_setting(features, "follows", "nothing" if remote else "paths")


def without_decoding(features: Features) -> Features:
    """Returns the features with media as the structs that store them, which is how exports give them."""
    return Features(replace_leaves(features, lambda leaf: STORED_MEDIA if isinstance(leaf, Media) else leaf))


def with_decode(features: Features, decode: bool) -> Features:
    return _with_setting(features, "decode", decode)


def _with_setting(features: Features, name: str, value: object) -> Features:
    def changed(leaf: Leaf) -> Leaf:
        if isinstance(leaf, Media):
            leaf = copy.copy(leaf)
            setattr(leaf, name, value)
        return leaf

    return Features(replace_leaves(features, changed))
