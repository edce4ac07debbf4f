"""Whether two places in a function's result may hold one list or dict, as after `labels = input_ids`.

A stream hands its rows on as they are, so a later edit would show in both places. Columns cannot tell that.
"""

from collections.abc import Iterable, Iterator

from lazyset.udf.compiler.values import Dict, Held, Sequence, Spans, forced


def may_share(results: Iterable[Held], inputs: Iterable[Held]) -> bool:
    """Tells whether any list or dict may occur twice among the results, or among them and the inputs that are kept."""
    births = [birth for held in results for birth in _births(held)]
    known = [birth for birth in births if birth is not None]
    unknown = len(births) - len(known)
    return len(set(known)) < len(known) or unknown > 1 or (unknown == 1 and any(map(_is_container, inputs)))


def items_of_batch(column: Held) -> list[Held]:
    """Returns the rows' values in a batch's column. The list around them is not passed on."""
    value = forced(column)
    if not isinstance(value, Sequence):
        return [value]
    return [value.content.stored] if isinstance(value.content, Spans) else list(value.content)


def _births(held: Held) -> Iterator[int | None]:
    """Yields a number for each list or dict that the function is known to have made, and None for any other."""
    if not _is_container(value := forced(held)):
        return
    if not isinstance(value, Sequence | Dict) or (value.birth.time < 0 and not value.birth.is_unique):
        yield None
        return
    yield id(value.birth)
    for member in value.members.values() if isinstance(value, Dict) else items_of_batch(value):
        yield from _births(member)


def _is_container(held: Held) -> bool:
    value = forced(held)
    return isinstance(value, Sequence | Dict) or value.kind in (list, dict)
