"""How many bytes some columns of a plan have, so that a preview is not refused for columns that it does not read."""

from collections.abc import Iterable, Set

from lazyset.physical.budget import afford_bytes, is_preview
from lazyset.physical.results import finished, started
from lazyset.plan.node import Node
from lazyset.plan.nodes import Concat, Scan, inputs_needed
from lazyset.store.rows.stored import StoredRows


def afford_columns(node: Node, columns: Iterable[str], num_rows: int, most_bytes: int) -> None:
    """Raises `Unaffordable` if a preview's budget does not cover so many rows of these columns.

    `most_bytes` is an estimate from their types, which is the better one for columns of a fixed width.
    """
    if is_preview():
        afford_bytes(min(most_bytes, num_rows * (8 + column_bytes(node, set(columns)))))


def column_bytes(node: Node, wanted: Set[str]) -> int:
    """Returns about how many bytes are read for a row of the wanted columns."""
    if operator := finished(node):
        return column_bytes(operator.result(), wanted)
    if isinstance(node, Scan):
        source, names = node.source, [old for new, old in node.names.items() if new in wanted]
        if isinstance(source, StoredRows):
            return source.bytes_of(names)
        widths = source.column_widths(0) if source.num_shards else {}
        if not (total := sum(widths.values())):
            return source.row_bytes
        read = sum(widths.get(name, 0) for name in names)
        # The widths may be of the first rows alone, so they are scaled up to the heaviest.
        return round(read * max(1, source.row_bytes / total))
    inputs = [column_bytes(child, needed) for child, needed in inputs_needed(node, wanted)]
    computed = operator.row_bytes if node.takes_work and (operator := started(node)) else 0
    return computed + (max(inputs, default=0) if isinstance(node, Concat) else sum(inputs))
