"""Move projections down to the scans, so that a column nobody wants is never read.

Project(Filter(Scan[a, b, c], b > 0), [a])  ->  Project(Filter(Scan[a, b], b > 0), [a])
"""

from dataclasses import replace

from lazyset.features import Features
from lazyset.plan.node import Node
from lazyset.plan.nodes import Cast, Project, Scan, WithColumns, Zip, narrowed


def push_columns(node: Node) -> Node | None:
    if not isinstance(node, Project):
        return None
    child, names = node.child, node.names
    if tuple(names) == tuple(names.values()) == child.columns:
        return child
    wanted = set(names.values())
    match child:
        case Project() | Scan():
            return replace(child, names={new: child.names[old] for new, old in names.items()})
        case Cast() if child.targets.keys() <= child.child.features.keys():
            targets = Features({new: child.targets[old] for new, old in names.items() if old in child.targets})
            return Cast(Project(child.child, names), targets) if targets else Project(child.child, names)
        case WithColumns() if wanted.isdisjoint(child.outputs):
            return Project(child.child, names)
        case Zip(length=int()):
            parts = [narrowed(part, wanted) for part in child.parts if not wanted.isdisjoint(part.columns)]
            return _above(node, child.with_children(parts or [narrowed(child.parts[0], wanted)]))
        case _ if child.ignores_columns and not child.takes_work:
            return child.with_children([Project(part, names) for part in child.children])
    return None


def push_columns_beneath_work(node: Node) -> Node | None:
    if not (isinstance(node, Project) and node.child.takes_work):
        return None
    needed = node.child.needs(set(node.names.values()))
    return _above(node, node.child.with_children([narrowed(part, needed) for part in node.child.children]))


def _above(project: Project, child: Node) -> Node | None:
    return None if child is project.child else Project(child, project.names)
