"""What happens before a fork. The engines finish their pending steps, and no function of the user's runs.

A DataLoader's workers then inherit one result. Each would otherwise repeat the work, and a query that samples would
give each of them other rows. Deferred functions are shared in another way: through their run's files.
"""

from contextlib import suppress
from weakref import WeakKeyDictionary

from lazyset.physical.reader import access
from lazyset.physical.results import finished
from lazyset.plan.node import Node
from lazyset.plan.nodes import PythonStep, Scan
from lazyset.runtime.forks import Stage, before_fork

_plans: WeakKeyDictionary[object, Node] = WeakKeyDictionary()


def materialize_at_fork(owner: object, plan: Node) -> None:
    """Has the plan's engine steps finished before each fork, for as long as `owner` lives."""
    _plans[owner] = plan


def _materialize_all() -> None:
    for plan in list(_plans.values()):
        for part in _parts_without_functions(plan):
            with suppress(Exception):  # No error can stop a fork. Whoever reads the failing rows meets it again.
                access.materialize_rows(part)


def _parts_without_functions(node: Node) -> list[Node]:
    """Returns the largest parts of a plan that can be finished without calling any function of the user's."""
    if isinstance(node, Scan):
        return [] if node.source.calls_python else [node]
    parts = [part for child in node.children for part in _parts_without_functions(child)]
    is_waiting = isinstance(node, PythonStep) and not finished(node)
    return [node] if not is_waiting and parts == list(node.children) else parts


before_fork(Stage.SHARE_RESULTS, _materialize_all)
