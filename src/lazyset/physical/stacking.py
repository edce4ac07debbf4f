"""Plans one after another, with the columns of them all."""

from collections.abc import Sequence

from lazyset.features import Features
from lazyset.features.types import identical
from lazyset.features.widen import aligned
from lazyset.physical.reader import access
from lazyset.physical.results import materialize_functions
from lazyset.plan.node import Node
from lazyset.plan.nodes import Cast, Concat, Project


def stacked(plans: Sequence[Node]) -> Node:
    """Returns the rows of each dataset in turn. It finishes their functions, and counts them."""
    return Concat(with_common_features(list(map(materialize_functions, plans))), tuple(map(access.count, plans)))


def stacked_streams(plans: Sequence[Node]) -> Node:
    """Returns the rows of each stream in turn. The streams' types must be known."""
    return Concat(with_common_features(plans))


def with_common_features(plans: Sequence[Node]) -> tuple[Node, ...]:
    """Returns each plan with the columns of them all, in types that hold them all."""
    features = aligned(plan.features for plan in plans)
    return tuple(_with_features(plan, features) for plan in plans)


def _with_features(plan: Node, features: Features) -> Node:
    changed = Features(
        {name: feature for name, feature in features.items() if not identical(plan.features.get(name, {}), feature)}
    )
    return Project.keeping(Cast(plan, changed) if changed else plan, list(features))
