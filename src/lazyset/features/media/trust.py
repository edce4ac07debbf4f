"""Features whose media do less than they would."""

import copy

from lazyset.features.media.base import Media
from lazyset.features.schema import Features
from lazyset.features.types import STORED_MEDIA, Leaf, replace_leaves


def untrusted(features: Features, *, remote: bool) -> Features:
    """A local file's media may be other local files. A remote one's must be inside it."""
    return _with_setting(features, "follows", "nothing" if remote else "paths")


def without_decoding(features: Features) -> Features:
    """For exports, which give media as they are stored."""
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
