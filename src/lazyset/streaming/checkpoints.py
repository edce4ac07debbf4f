"""The shape of each step's state. A step that needs none of its own has its input's."""

from collections.abc import Mapping
from typing import Any

from lazyset.errors import StateError
from lazyset.plan import nodes
from lazyset.plan.node import Combination, Node
from lazyset.streaming.batch import State
from lazyset.streaming.partitioning import count_shards


def initial_state(node: Node) -> State:
    """Returns the state before any row."""
    counters = node.counters
    match node:
        case nodes.Scan() | nodes.Generate():
            return counters
        case nodes.Concat() | nodes.RoundRobin():
            return {"inputs": []} | counters  # Those that have begun. One that has ended is None.
        case Combination():
            return {"inputs": list(map(initial_state, node.parts))} | counters
    beneath = initial_state(node.children[0])
    return {"input": beneath} | counters if counters else beneath


def check_state(node: Node, state: Any, path: str) -> None:
    """Raises `StateError` unless a pass over `node` could have had this state."""
    counters = node.counters
    require_shape(state, counters, path)
    if isinstance(node, Combination):
        require_shape(state, {"inputs": []}, path)
        inputs, opens_lazily = state["inputs"], isinstance(node, nodes.Concat | nodes.RoundRobin)
        if len(inputs) > len(node.parts) or (len(inputs) < len(node.parts) and not opens_lazily):
            raise malformed(f"{path}.inputs has {len(inputs)} entries for {len(node.parts)} inputs")
        for index, (part, input_state) in enumerate(zip(node.parts, inputs, strict=False)):
            if input_state is not None or not opens_lazily:
                check_state(part, input_state, f"{path}.inputs[{index}]")
    elif node.children:
        check_state(node.children[0], *((state.get("input"), f"{path}.input") if counters else (state, path)))
    for key, most in _limits(node, state).items():
        if most is not None and state[key] > most:
            raise malformed(f"{path}.{key} is {state[key]}, and cannot be more than {most}")


def require_shape(found: Any, model: Any, path: str) -> None:
    """Raises `StateError` unless `found` has the keys and types of `model`, where one item stands for a whole list."""
    if not isinstance(found, Mapping if isinstance(model, dict) else type(model)):
        raise malformed(f"{path} should be of type {type(model).__name__}, not {found!r:.60}")
    if isinstance(model, dict):
        for key, member in model.items():
            if key not in found:
                raise malformed(f"{path} lacks {key!r}")
            require_shape(found[key], [0] if key in ("bookmark", "finished") else member, f"{path}.{key}")
    elif isinstance(model, list):
        for item in found if model else ():
            require_shape(item, model[0], f"{path}[]")
    elif type(model) is int and (type(found) is not int or found < 0):
        raise malformed(f"{path} is {found!r}")


def malformed(problem: str) -> StateError:
    return StateError(f"The state is malformed: {problem}. Load it as state_dict() gave it, or start the epoch afresh.")


def _limits(node: Node, state: State) -> dict[str, int | None]:
    match node:
        case nodes.Scan() if state["shard_idx"] < node.source.num_shards:
            return {"shard_example_idx": node.source.shard_rows(state["shard_idx"])}
        case nodes.Scan() | nodes.Generate():
            return {"shard_idx": count_shards(node)}
        case nodes.Slice():
            return {"seen": node.stop}
        case nodes.WindowShuffle():
            return {"delivered": node.size}
        case nodes.Repeat():
            return {"round": node.times}
        case nodes.Concat() | nodes.RoundRobin():
            return {"current": max(0, len(state["inputs"]) - 1), "taken": node.turn}
    return {}
