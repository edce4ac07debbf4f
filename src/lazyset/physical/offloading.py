"""Which steps leave this process whole, to run partition by partition, and what then stands in for their operators."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from lazyset.physical.operators.base import Located, Operator
from lazyset.plan.node import Node
from lazyset.plan.positions import Positions


@dataclass
class Offloading:
    """The package `cluster` fills this in. It reads plans itself, so the reader cannot import it."""

    rows_of_pipeline: Callable[[Node], Node | None] = lambda node: None
    """Runs a row-wise step whose rows are all wanted, with those beneath it. It gives None if the step stays here."""
    operator_of_exchange: Callable[[Node], Operator | None] = lambda node: None
    """Gives the operator of a step that needs all its input, unless that is sure to stay here."""


offloading = Offloading()


class Offloaded(Operator):
    """The operator of a step that has run elsewhere. `local` is the one that it had here, if it had begun."""

    def __init__(self, rows: Node, local: Operator | None) -> None:
        super().__init__()
        self._result, self.local, self.finished = rows, local, True

    @property
    def num_rows(self) -> int | None:
        return self._result.num_rows

    @property
    def row_bytes(self) -> int:
        return 0

    def count(self, limit: int) -> int:
        return min(limit, self._result.num_rows or 0)

    def locate(self, columns: Sequence[str], rows: Positions) -> Located:
        return Located(None, self._result, rows)

    def result(self) -> Node:
        return self._result
