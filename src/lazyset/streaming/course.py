"""What one reader has left to read in one epoch: usually a lane of its own, and after a resize several."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from lazyset.errors import StateError
from lazyset.plan.node import Node
from lazyset.plan.nodes import RoundRobin
from lazyset.streaming.batch import State
from lazyset.streaming.checkpoints import check_state, initial_state
from lazyset.streaming.lanes import Lane, Progress, Seat, share_of_lanes
from lazyset.streaming.partitioning import is_endless

_MOST_OPEN_LANES = 4
_ROWS_PER_TURN = 16


@dataclass(frozen=True)
class Course:
    lanes: tuple[Lane, ...]
    position: State

    @classmethod
    def fresh(cls, plan: Node, epoch: int, lane: Lane) -> "Course":
        node, layout = lane.build(plan, epoch)
        return cls((replace(lane, layout=layout),), initial_state(node))

    @classmethod
    def over(cls, lanes: Sequence[Progress]) -> "Course":
        positions = [position for _, position in lanes]
        position = positions[0] if len(lanes) == 1 else {"inputs": positions, "current": 0, "taken": 0}
        return cls(tuple(lane for lane, _ in lanes), position)

    @property
    def unfinished(self) -> list[Progress]:
        positions = [self.position] if len(self.lanes) == 1 else self.position["inputs"]
        return [(lane, position) for lane, position in zip(self.lanes, positions, strict=True) if position is not None]

    def build(self, plan: Node, epoch: int) -> Node:
        """Returns the plan to run from `position`."""
        parts = []
        for lane in self.lanes:
            node, layout = lane.build(plan, epoch)
            if layout != lane.layout:  # Older states were cut after every footer had been read.
                node, layout = lane.build(plan, epoch, lazily=False)
            if layout != lane.layout:
                raise StateError(
                    "The state does not fit: its files would now be cut or ordered differently. Check that its epoch "
                    "and the files' row groups are as they were, or start the epoch afresh."
                )
            parts.append(node)
        width = len(parts) if is_endless(plan) else _MOST_OPEN_LANES
        return parts[0] if len(parts) == 1 else RoundRobin(tuple(parts), width, _ROWS_PER_TURN)

    def checked(self, plan: Node, epoch: int) -> "Course":
        check_state(self.build(plan, epoch), self.position, "examples_iterable")
        return self


def course_for(worker: Seat, courses: Sequence[Course], plan: Node, epoch: int) -> Course:
    """Returns one worker's share of what a rank's former workers left."""
    if len(courses) == worker.among:
        return courses[worker.number]
    lanes = [lane for course in courses for lane in course.unfinished]
    if len(lanes) == 1:
        lane = lanes[0][0]
        if lane.worker == Seat() and not lane.strides and lanes[0][1] == Course.fresh(plan, epoch, lane).position:
            return Course.fresh(plan, epoch, replace(lane, worker=worker))  # Unbegun, it can be shared by shards.
    return Course.over(share_of_lanes(lanes, worker))
