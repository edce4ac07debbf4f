"""The operators that have been started, each filed under its node, and what they tell without doing any work."""

from collections.abc import Callable, Iterator, Sequence, Set
from weakref import WeakKeyDictionary

from lazyset.config import BATCH_BYTES
from lazyset.physical.offloading import Offloaded, offloading
from lazyset.physical.operators.base import Operator
from lazyset.plan.node import Node, walk
from lazyset.plan.nodes import Gather, PythonStep, Scan, Slice, inputs_needed, is_unused
from lazyset.runtime.threads import Lock

_operators: WeakKeyDictionary[Node, Operator] = WeakKeyDictionary()
_starting = Lock()


def started(node: Node) -> Operator | None:
    """Returns the node's operator, if it has one yet."""
    operator = _operators.get(node)
    return operator and (operator.successor or operator)


def finished(node: Node) -> Operator | None:
    """Returns the node's operator, if that has no work left."""
    operator = started(node)
    return operator if operator and operator.finished else None


def start(node: Node, new_operator: Callable[[], Operator]) -> Operator:
    """Returns the node's operator: a new one, unless another thread was first."""
    with _starting:
        if node not in _operators:
            _operators[node] = new_operator()
        return _operators[node]


def offload(node: Node) -> None:
    """Has a step whose rows are all wanted run elsewhere, if it is row-wise and large enough for that."""
    if node.takes_work and not finished(node) and (rows := offloading.rows_of_pipeline(node)):
        offloaded = Offloaded(rows, local := started(node))
        if local is None:
            start(node, lambda: offloaded)
        else:  # Copies of the node share that operator, so it passes them all on.
            local.successor = offloaded


def is_pending(plan: Node) -> bool:
    """Tells whether reading all the rows would take any work."""
    return plan.has_work and any(pending_steps(plan, set(plan.columns)))


def pending_steps(node: Node, wanted: Set[str]) -> Iterator[Node]:
    """Yields the last unfinished step on each way down to the scans that the wanted columns come from."""
    if not node.has_work:
        return
    if operator := finished(node):
        yield from pending_steps(operator.result(), wanted)
    elif node.takes_work and (started(node) or not is_unused(node, wanted)):
        yield node
    else:
        for child, needed in inputs_needed(node, wanted):
            yield from pending_steps(child, needed)


def known_length(node: Node) -> int | None:
    """Returns the node's length, if the plan or the work so far tells it."""
    if (length := node.num_rows) is not None or not node.has_work:
        return length
    if (operator := started(node)) and (length := operator.num_rows) is not None:
        return length
    if node.keeps_length or isinstance(node, Slice):
        length = known_length(node.children[0])
    return len(node.apply(range(length))) if isinstance(node, Slice) and length is not None else length


def with_present_types(node: Node) -> Node:
    """Returns a plan of the same rows, and the same operators, whose types are those of the rows that have run."""
    if not node.provisional:
        return node
    if isinstance(offloaded := started(node), Offloaded):
        return offloaded.result()
    present = node.with_children([with_present_types(child) for child in node.children])
    if operator := started(node):
        present = operator.with_present_types(present)
        _operators[present] = operator
    return present


def materialize_functions(plan: Node) -> Node:
    """Returns the plan with its final types. Its Python functions finish, which keeps them off the engines' threads."""

    def inputs_left_here(node: Node) -> Sequence[Node]:
        if isinstance(node, PythonStep):  # The last comes first, and takes those beneath it along.
            offload(node)
        return node.children if node.has_work and not isinstance(started(node), Offloaded) else ()

    for node in walk(plan, inputs_left_here):
        if isinstance(node, PythonStep):
            (_operators[node].successor or _operators[node]).finish()
    return with_present_types(plan)


def row_bytes(plan: Node) -> int:
    """Returns a generous estimate of a row's size."""
    scanned, computed = 1, 0
    for node in walk(plan):
        if isinstance(node, Scan):
            scanned = max(scanned, node.source.row_bytes)
        elif node.takes_work and (operator := started(node)):
            computed += operator.row_bytes
    return scanned + computed


def rows_per_batch(plan: Node, most_rows: int, most_bytes: int = BATCH_BYTES) -> int:
    return max(1, min(most_rows, most_bytes // row_bytes(plan)))


def input_bytes(plan: Node) -> int:
    """Returns about how many bytes of rows a plan must read. Those of a stream count as none."""
    if operator := finished(plan):
        return input_bytes(operator.result())
    if isinstance(plan, Scan):
        return (plan.num_rows or 0) * plan.source.row_bytes
    nbytes = sum(map(input_bytes, plan.children))
    most_rows = plan.stop if isinstance(plan, Slice) else plan.num_rows if isinstance(plan, Gather) else None
    return nbytes if most_rows is None else min(nbytes, most_rows * row_bytes(plan))
