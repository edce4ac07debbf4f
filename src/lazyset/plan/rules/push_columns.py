"""Move projections down to the scans, so that a column nobody wants is never read.

Project(Sort(Scan[a, b, c], by b), [a])  ->  Project(Sort(Scan[a, b], by b), [a])
"""

from collections.abc import Collection
from dataclasses import replace

from lazyset.features import Features
from lazyset.plan.nodes import Cast, Concat, Node, Project, PythonFilter, Scan, Selection, WithColumns, Zip
from lazyset.plan.stream_nodes import Interleave, Mix, NodeSplit, Prefetch, Repeat, Rotate, Stride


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
        case Cast() if set(child.targets) <= set(child.child.columns):
            targets = Features({new: child.targets[old] for new, old in names.items() if old in child.targets})
            return Cast(Project(child.child, names), targets) if targets else Project(child.child, names)
        case Concat() | Rotate() | Interleave() | Mix() | Stride() | NodeSplit() | Repeat() | Prefetch():
            return child.with_children([Project(part, names) for part in child.children])
        case Zip():
            parts = [_narrowed(part, wanted) for part in child.parts if wanted & set(part.columns)]
            return _above(node, child, parts or [_narrowed(child.parts[0], wanted)])
        case PythonFilter():
            return None  # The function may look at any column.
        case Selection() if not child.reads:
            return child.with_children([Project(child.child, names)])
        case Selection():
            return _above(node, child, [_narrowed(child.child, wanted | set(child.reads))])
        case WithColumns() if wanted.isdisjoint(child.outputs):
            return Project(child.child, names)
        case WithColumns():
            return _above(node, child, [_narrowed(child.child, wanted - set(child.outputs) | set(child.reads))])
    return None


def _narrowed(node: Node, wanted: Collection[str]) -> Node:
    kept = [name for name in node.columns if name in wanted]
    return node if len(kept) == len(node.columns) else Project.keeping(node, kept)


def _above(project: Project, child: Node, inputs: list[Node]) -> Node | None:
    return None if tuple(inputs) == child.children else Project(child.with_children(inputs), project.names)
