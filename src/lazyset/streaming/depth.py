"""Room on the stack for a stream of very many steps. Its steps cannot be finished early, as a dataset's are."""

import sys

from lazyset.plan.node import Node

_USUAL_DEPTH, _DEEPEST = 50, 2000
_USUAL_FRAMES, _FRAMES_PER_STEP = 1000, 8


def make_room_for(plan: Node) -> None:
    """Raises Python's recursion limit, if a pass over the plan could otherwise reach it."""
    if plan.depth > _DEEPEST:
        raise ValueError(
            f"A stream may have {_DEEPEST:,} steps, and this one has more. "
            "Do several in one function, and combine many streams in one call."
        )
    if plan.depth > _USUAL_DEPTH:
        sys.setrecursionlimit(max(sys.getrecursionlimit(), _USUAL_FRAMES + _FRAMES_PER_STEP * plan.depth))
