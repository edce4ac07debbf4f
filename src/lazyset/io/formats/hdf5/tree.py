"""Finding the arrays of an HDF5 file, without following anything that leads to another file."""

from collections.abc import Collection
from itertools import count
from typing import Any

from lazyset.extras import require
from lazyset.io.formats.hdf5.columns import WITHOUT_IT, Tree
from lazyset.io.limits import MOST_DEPTH, LimitError, check_column_count, too_deep

_COPY_IT_IN = "lazyset opens no other file, so copy that data into this one."


def tree_of(file: Any, wanted: Collection[str] | None) -> Tree:
    """Returns the `wanted` members of the file, or with None all of them. A group without arrays is no member."""
    h5py, visits = require("h5py", "hdf5"), count(1)

    def external(name: bytes, link: Any) -> bytes | None:
        return None if link.type in (h5py.h5l.TYPE_HARD, h5py.h5l.TYPE_SOFT) else name

    # In any group, wanted or not, since a soft link may lead through one.
    if name := file.id.links.visit(external, info=True):
        raise LimitError(f"{name.decode(errors='replace')!r} is a link to another file", _COPY_IT_IN)

    def members(group: Any, names: Collection[str], depth: int) -> Tree:
        if depth > MOST_DEPTH:
            raise too_deep()
        found: dict[str, Any] = {}
        for name in names:
            check_column_count(next(visits))
            if (member := group.get(name)) is None:
                raise LimitError(f"the link {name!r} in {group.name!r} leads nowhere", WITHOUT_IT)
            if isinstance(member, h5py.Dataset):
                if member.is_virtual or member.external:
                    raise LimitError(f"{member.name!r} is virtual, or stored in another file", _COPY_IT_IN)
                found[name] = member
            elif isinstance(member, h5py.Group) and (inner := members(member, list(member), depth + 1)):
                found[name] = inner
        return found

    return members(file, [name for name in file if wanted is None or name in wanted], 0)
