"""The saved form of a stream's position, and refusing one that belongs to another stream.

Version 1 has `version`, `epoch`, `fingerprint`, `python`, `steps` and `examples_iterable`.
"""

import json
import sys
from collections.abc import Mapping
from itertools import zip_longest
from typing import Any

from lazyset.errors import StateError
from lazyset.execution.streams.chunk import State
from lazyset.execution.streams.run import initial_state
from lazyset.plan import nodes
from lazyset.plan.explain import describe_node
from lazyset.plan.fingerprint import digest, portable_parameters
from lazyset.plan.nodes import Node, walk

VERSION = 1

_PYTHON = "{}.{}".format(*sys.version_info)
_FRESH_START = "Build the stream as it was when the state was saved, or start the epoch afresh."


def save(plan: Node, epoch: int, position: State) -> State:
    steps = _steps(plan)
    header = {"version": VERSION, "epoch": epoch, "fingerprint": digest(steps), "python": _PYTHON, "steps": steps}
    return json.loads(json.dumps(header | {"examples_iterable": position}))


def load(plan: Node, saved: object) -> tuple[int, State]:
    """The epoch and the position in a state."""
    if not isinstance(saved, Mapping) or "version" not in saved:
        raise StateError("This is not a state from lazyset's state_dict(). One from `datasets` cannot be resumed here.")
    if saved["version"] != VERSION:
        raise StateError(
            f"The state has version {saved['version']!r}, and this lazyset reads {VERSION}. Upgrade lazyset."
        )
    _require_shape(saved, {"epoch": 0, "fingerprint": "", "python": "", "steps": [], "examples_iterable": {}}, "state")
    if saved["fingerprint"] != digest(saved["steps"]):
        raise StateError("The state is damaged: its fingerprint does not match its steps.")
    _require_same_steps(saved["steps"], _steps(plan), same_python=saved["python"] == _PYTHON)
    position = saved["examples_iterable"]
    _require_shape(position, initial_state(plan), "examples_iterable")
    return saved["epoch"], json.loads(json.dumps(position))


def _steps(plan: Node) -> list[list[str]]:
    """For each step: its name, a digest of its parameters, and one of its function's code."""
    steps = []
    for node in walk(plan):
        code = node.call.identity if isinstance(node, nodes.PythonMap | nodes.PythonFilter) else ""
        steps.append([describe_node(node)[0][:40], digest(*portable_parameters(node))[:10], code[:10]])
    return steps


def _require_same_steps(saved: list[Any], own: list[list[str]], *, same_python: bool) -> None:
    for number, (theirs, ours) in enumerate(zip_longest(saved, own), 1):
        if theirs is None or ours is None:
            problem = f"it has {len(saved)} steps, and this stream has {len(own)}"
        elif theirs[1] != ours[1]:
            renamed = f"it has {theirs[0]!r} where this stream has {ours[0]!r}"
            changed = "its data" if ours[0].startswith("Scan") else "its arguments"
            problem = f"at step {number}, " + (renamed if theirs[0] != ours[0] else f"{ours[0]!r}, {changed} changed")
        elif theirs[2] != ours[2] and same_python:  # Another Python compiles the same source to other code.
            problem = f"at step {number}, {ours[0]!r}, the function or a value that it captures changed"
        else:
            continue
        raise StateError(f"The state belongs to another stream: {problem}. {_FRESH_START}")


def _require_shape(found: Any, model: Any, path: str) -> None:
    if not isinstance(found, Mapping if isinstance(model, dict) else type(model)):
        raise StateError(f"The state is malformed: {path} should be a {type(model).__name__}, not {found!r}.")
    if isinstance(model, dict):
        for key, member in model.items():
            if key not in found:
                raise StateError(f"The state is malformed: {path} lacks {key!r}.")
            _require_shape(found[key], member, f"{path}.{key}")
    elif path.endswith(".bookmark"):
        for number in found:
            _require_shape(number, 0, f"{path}[]")
    elif isinstance(found, int) and (found < 0 or isinstance(found, bool)):
        raise StateError(f"The state is malformed: {path} is {found!r}.")
