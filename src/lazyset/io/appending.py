"""What every kind of append shares: the check of features, and the numbers of new shards."""

import posixpath
import re
from collections.abc import Iterable

from lazyset.errors import SchemaError
from lazyset.features import Features
from lazyset.features.widen import fill_nulls

_NUMBER = re.compile(r"-(\d{5,})-of-\d{5,}\b")
_MOST_SHARDS = 100_000
"""Readers take shards in the order of their names, in which a sixth digit would come too early."""


def require_appendable(new: Features, earlier: Features, where: str) -> None:
    """Raises unless the new rows can be written with the earlier features. Order, and a column of None, are free."""
    problems = [f"they lack the column {name!r}" for name in earlier if name not in new]
    problems += [f"they add the column {name!r}" for name in new if name not in earlier]
    problems += [
        f"their column {name!r} is {new[name]}, not {feature}"
        for name, feature in earlier.items()
        if name in new and fill_nulls(new[name], feature) != feature
    ]
    if problems:
        raise SchemaError(
            f"These rows cannot be appended to {where!r}: {'; '.join(problems[:5])}. Give them the features "
            f"{earlier}, or write old and new rows again without mode='append'."
        )


def shard_numbers(earlier: Iterable[str], count: int) -> list[str]:
    """Returns the middle of each name, as `00003-of-00005`, for `count` shards that sort after the `earlier` ones."""
    found = (_NUMBER.search(posixpath.basename(name)) for name in earlier)
    first = max((int(match[1]) + 1 for match in found if match), default=0)
    if first and first + count > _MOST_SHARDS:
        raise ValueError(f"An append cannot go beyond {_MOST_SHARDS} shards. Write the rows again, in larger shards.")
    return [f"{index:05}-of-{first + count:05}" for index in range(first, first + count)]
