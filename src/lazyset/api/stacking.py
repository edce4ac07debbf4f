"""Plans one after another, with the columns of them all."""

from collections.abc import Sequence

from lazyset.execution.access import access, settle
from lazyset.features import Features
from lazyset.features.types import identical
from lazyset.features.widen import aligned
from lazyset.plan.nodes import Cast, Concat, Node, Project


def stacked(plans: Sequence[Node]) -> Node:
    features = aligned([settle(plan).features for plan in plans])
    return Concat(tuple(with_features(plan, features) for plan in plans), tuple(map(access.count, plans)))


def with_features(plan: Node, features: Features) -> Node:
    changed = Features({name: own for name, own in features.items() if not identical(plan.features.get(name, {}), own)})
    return Project.keeping(Cast(plan, changed) if changed else plan, list(features))
