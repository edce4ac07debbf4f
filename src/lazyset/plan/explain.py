"""A plan as text: the last step first, each with who runs it."""

from collections.abc import Iterator, Mapping, Set

from lazyset.plan.node import Node
from lazyset.plan.nodes import Scan, narrowed
from lazyset.plan.optimize import optimize

_WIDTH = 90


def explain(root: Node, runners: Mapping[Node, str]) -> str:
    """Returns the plan as text, with only the columns that are read. `runners` overrides the steps' own."""
    lines = list(_lines(root, set(root.columns), runners, "", ""))
    width = max(len(text) for text, _ in lines)
    return "\n".join(f"{text:{width}}  [{runner}]" for text, runner in lines)


def step_text(node: Node) -> str:
    """Returns what a step does, as one short line that is safe to print."""
    text = printable(node.describe())
    return text if len(text) <= _WIDTH else text[: _WIDTH - 3] + "..."


def printable(text: str) -> str:
    """Returns the text on one line. Names and queries are the user's: control characters must not reach a terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in " ".join(text.split()))


def _lines(
    node: Node, wanted: Set[str] | None, runners: Mapping[Node, str], lead: str, indent: str
) -> Iterator[tuple[str, str]]:
    if isinstance(node, Scan):
        node = optimize(narrowed(node, wanted))
    yield lead + step_text(node), printable(runners.get(node, node.runner))
    needed = node.needs(node.features.keys() if wanted is None else wanted)
    for number, child in enumerate(node.children, 1):
        branch, beneath = ("`- ", "   ") if number == len(node.children) else ("|- ", "|  ")
        yield from _lines(child, needed, runners, indent + branch, indent + beneath)
