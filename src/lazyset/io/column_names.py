"""Names for the columns of a header that has blanks or repeats."""

from collections import Counter
from collections.abc import Sequence


def distinct(cells: Sequence[str]) -> list[str]:
    """Returns column names as pandas makes them: `Unnamed: 2` for a blank, and `a.1` for a second `a`."""
    wanted = [cell or f"Unnamed: {place}" for place, cell in enumerate(cells)]
    names: dict[str, None] = {}
    taken, repeats = set(wanted), Counter[str]()
    for name in wanted:
        candidate = name
        while candidate in names or (candidate != name and candidate in taken):
            repeats[name] += 1
            candidate = f"{name}.{repeats[name]}"
        names[candidate] = None
    return list(names)
