"""The saved form of a stream's position, and refusing one that belongs to another stream.

The streaming page of the docs describes the format.
"""

import json
import sys
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from itertools import zip_longest
from typing import Any, NamedTuple

from lazyset.errors import StateError
from lazyset.plan import version1
from lazyset.plan.identity import identity_of
from lazyset.plan.identity.code import version_of
from lazyset.plan.node import Node
from lazyset.plan.nodes import Generate, PythonStep, Seeded
from lazyset.streaming.batch import State
from lazyset.streaming.checkpoints import malformed, require_shape
from lazyset.streaming.course import Course
from lazyset.streaming.lanes import Lane, Seat, Split, rank_of, share_of_lanes, steps_of

VERSION = 1
_IDENTITY_VERSION = 1
"""Raise it with any change to `plan.identity` or to the proof that the samples in `tests/samples` notice."""

_PYTHON = "{}.{}".format(*sys.version_info)
_FRESH_START = "Build the stream as it was when the state was saved, or start the epoch afresh."
_FINGERPRINTED = ("steps", "splits", "seeds", "lanes")
_SHAPE = {
    **dict.fromkeys(("epoch", "rank", "world_size", "worker", "num_workers"), 0),
    **{name: [] for name in _FINGERPRINTED},
    "fingerprint": "",
    "python": "",
    "examples_iterable": {},
}


class Loaded(NamedTuple):
    epoch: int
    courses: list[Course]
    """A course for each worker that this rank had."""


def describe_plan(plan: Node) -> State:
    """Returns the part of a state that is the same throughout a stream's life."""
    lane, (rank, world_size) = Lane.of(plan, Seat()), rank_of(plan)
    steps = {"steps": _steps(plan), "identities": list(map(_identity, steps_of(plan)))}
    return _plain(steps | {"splits": lane.splits, "seeds": lane.seeds, "rank": rank, "world_size": world_size})


def save(description: State, epoch: int, worker: Seat, course: Course) -> State:
    state = description | {
        "lanes": list(map(asdict, course.lanes)),
        "worker": worker.number,
        "num_workers": worker.among,
    }
    header = {"version": VERSION, "epoch": epoch, "fingerprint": _fingerprint(state), "python": _PYTHON}
    return _plain(header | state | {"examples_iterable": course.position})


def load_own(plan: Node, description: State, saved: Sequence[object], strict: bool) -> Loaded:
    """Returns the epoch and the courses from the states of this rank's workers, or of one of them."""
    states = _read(description, saved, strict)
    for state in states:
        if (state["rank"], state["world_size"]) != (description["rank"], description["world_size"]):
            raise StateError(
                f"The state is of rank {state['rank']} of {state['world_size']}, and this stream is rank "
                f"{description['rank']} of {description['world_size']}. Load this rank's own state, or to change the "
                "number of ranks, a list of the states of all the old ones."
            )
        if state["splits"] != description["splits"]:
            raise _another_stream("it was split between nodes at another step, or with other options")
        _require_same_seeds(plan, [state], by_rank_too=True)
    epoch = states[0]["epoch"]
    return Loaded(epoch, [_course(state).checked(plan, epoch) for state in states])


def load_all(plan: Node, description: State, saved: Sequence[object], strict: bool) -> Loaded:
    """Returns the epoch and this rank's courses from the states of all workers of all ranks, however many they were."""
    states = sorted(_read(description, saved, strict), key=lambda state: (state["rank"], state["worker"]))
    world_size, seat = states[0]["world_size"], rank_of(plan)
    if len(sizes := {state["world_size"] for state in states}) > 1:
        raise StateError(f"The states come from runs with different numbers of ranks: {sorted(sizes)}. Use one run's.")
    by_rank: dict[int, list[State]] = {}
    for state in states:
        by_rank.setdefault(state["rank"], []).append(state)
    if absent := next(([rank] for rank in range(world_size) if rank not in by_rank), None):
        raise StateError(f"The state of rank {absent[0]} of {world_size} is missing. Give those of all the old ranks.")
    for rank_states in by_rank.values():
        require_all_workers(rank_states)
    if world_size == seat.among:
        return load_own(plan, description, by_rank[seat.number], strict)
    _require_same_seeds(plan, states, by_rank_too=False)
    even = next((split.even for split in Lane.of(plan, Seat()).splits if split.even), None)
    lanes = share_of_lanes([lane for state in states for lane in _course(state).unfinished], seat, even)
    return Loaded(states[0]["epoch"], [Course.over(lanes).checked(plan, states[0]["epoch"])])


def require_all_workers(states: Sequence[Any]) -> None:
    found, count = [state["worker"] for state in states], states[0]["num_workers"]
    if len(found) != count or found != list(range(count)):
        raise StateError(
            f"Rank {states[0]['rank']} had {count} worker{'s' * (count != 1)}, but the states given are of {found}. "
            "Give each state exactly once."
        )


def _read(description: State, saved: Sequence[object], strict: bool) -> list[State]:
    if not saved:
        raise StateError("The list of states is empty. Give the state of each old rank.")
    states = list(map(_intact, saved))
    # Functions that differed between the old ranks capture something of their rank's.
    strict = strict and all(state["steps"] == states[0]["steps"] for state in states)
    exact = strict and all(state.get("identities") == states[0].get("identities") for state in states)
    for state in states:
        # Another Python compiles the same source to other code.
        _require_same_steps(state["steps"], description["steps"], code_too=strict and state["python"] == _PYTHON)
        if exact:
            _require_same_identities(state.get("identities", ()), description)
    if len(epochs := {state["epoch"] for state in states}) > 1:
        raise StateError(f"The states are of different epochs: {sorted(epochs)}. Save all of them at the same step.")
    return states


def _intact(saved: object) -> State:
    if not isinstance(saved, Mapping) or "version" not in saved:
        raise StateError("This is not a state from lazyset's state_dict(). One from `datasets` cannot be resumed here.")
    if saved["version"] != VERSION:
        raise StateError(
            f"The state has version {saved['version']!r}, and this lazyset reads {VERSION}. Upgrade lazyset."
        )
    if "workers" in saved:
        raise StateError("This is the state of a lazyset.loader.DataLoader. Load it into such a loader.")
    require_shape(saved, _SHAPE, "state")
    require_shape(saved.get("identities", []), [""], "state.identities")
    try:
        state = _plain(dict(saved))
    except (TypeError, ValueError) as error:
        raise malformed(f"it is not JSON ({error})") from None
    if state["fingerprint"] != _fingerprint(state):
        raise malformed(f"its fingerprint does not match its {', '.join(_FINGERPRINTED)}")
    if state["rank"] >= state["world_size"] or state["worker"] >= state["num_workers"]:
        raise malformed("its rank or worker is not one of those that it says there were")
    if len(state["lanes"]) != 1:
        require_shape(state["examples_iterable"], {"inputs": []}, "examples_iterable")
        if len(state["examples_iterable"]["inputs"]) != len(state["lanes"]):
            raise malformed("it does not have a position for each of its lanes")
    return state


def _course(state: State) -> Course:
    lanes = (
        Lane(
            tuple(Split(*split) for split in lane["splits"]),
            tuple(lane["seeds"]),
            Seat(*lane["worker"]),
            tuple((index, among, even) for index, among, even in lane["strides"]),
            lane["layout"],
        )
        for lane in state["lanes"]
    )
    return Course(tuple(lanes), state["examples_iterable"])


def _plain(value: State) -> State:
    return json.loads(json.dumps(value))


def _fingerprint(state: State) -> str:
    return version1.digest(json.dumps([state[name] for name in _FINGERPRINTED], sort_keys=True))


def _steps(plan: Node) -> list[list[str]]:
    """Returns, for each step, its name, a digest of its parameters, and one of its function's code."""
    steps = []
    for node in steps_of(plan):
        code = node.call.signature if isinstance(node, PythonStep | Generate) else ""
        steps.append([node.describe()[:40], version1.step_digest(node), code[:10]])
    return steps


def _identity(node: Node) -> str:
    """Returns the identity of a step's expressions, or of what its proved function captures. Others have none.

    Other versions of Python, an engine or lazyset may write the same thing differently, so it begins with theirs.
    """
    if isinstance(node, PythonStep):
        identities, packages = [node.call.identity], ["numpy"]
    else:
        expressions = getattr(node, "expressions", ())
        identities = ["" if expression.calls_python else expression.identity for expression in expressions]
        packages = [expression.engine.lower() for expression in expressions]
    versions = identity_of(_IDENTITY_VERSION, _PYTHON, list(map(version_of, packages)))
    return f"{versions[:6]}:{identity_of(identities)[:10]}" if identities and all(identities) else ""


def _require_same_identities(saved: Sequence[str], description: State) -> None:
    for number, (theirs, ours) in enumerate(zip(saved, description["identities"], strict=False), 1):
        if theirs != ours and theirs.partition(":")[0] == ours.partition(":")[0]:
            raise _another_stream(
                f"at step {number}, {description['steps'][number - 1][0]!r}, a value that it uses changed. "
                "If it still gives the same rows, pass strict=False"
            )


def _require_same_steps(saved: list[Any], current: list[list[str]], *, code_too: bool) -> None:
    for number, (theirs, ours) in enumerate(zip_longest(saved, current), 1):
        if theirs is None or ours is None:
            raise _another_stream(f"it has {len(saved)} steps, and this stream has {len(current)}")
        if theirs[1] != ours[1] and theirs[0] != ours[0]:
            raise _another_stream(f"at step {number}, it has {theirs[0]!r} where this stream has {ours[0]!r}")
        if theirs[1] != ours[1]:
            changed = "its data" if ours[0].startswith("Scan") else "its arguments"
            raise _another_stream(f"at step {number}, {ours[0]!r}, {changed} changed")
        if theirs[2] != ours[2] and code_too:
            raise _another_stream(
                f"at step {number}, {ours[0]!r}, the function, its arguments or a value that it captures changed. "
                "If it still gives the same rows, pass strict=False"
            )


def _require_same_seeds(plan: Node, states: Sequence[State], *, by_rank_too: bool) -> None:
    """Raises `StateError` if a seed differs from the saved one.

    A seed that was left to chance is taken from the state. One after a split may depend on the rank.
    """
    for index, node in enumerate(node for node in steps_of(plan) if isinstance(node, Seeded)):
        theirs = {state["seeds"][index] for state in states}
        compared = by_rank_too or (len(theirs) == 1 and rank_of(node).among == 1)
        if compared and not node.drawn and node.seed not in theirs:
            raise _another_stream(f"{node.describe()!r} had the seed {theirs.pop()}, and here has {node.seed}")


def _another_stream(problem: str) -> StateError:
    return StateError(f"The state belongs to another stream: {problem}. {_FRESH_START}")
