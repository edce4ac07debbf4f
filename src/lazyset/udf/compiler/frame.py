"""The rows that are at one place in the code, with their variables."""

import sys
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from types import CodeType
from typing import Any

import numpy as np
import pyarrow as pa

from lazyset.features.arrays import Integers, to_mask
from lazyset.udf.compiler.values import Dict, Held, Sequence, Untranslatable, take
from lazyset.udf.proof.source import Definition

NO_EDITS = sys.maxsize
"""The `began` of a frame whose lists and dicts are all copies, so that a change to one would be lost."""


@dataclass
class Evaluation:
    """One run of a compiled function over some rows, or over some batches."""

    for_python: np.ndarray
    """For each of them, whether a guard has failed."""
    kept: dict[Any, Any]
    """What rules keep from one evaluation to the next."""
    definitions: dict[CodeType, Definition | None]
    """The syntax tree of each function that has been called."""
    uses_threads: bool = False
    """Whether it calls a library that spreads its work over the cores."""


@dataclass
class Frame:
    evaluation: Evaluation
    origins: Integers
    """For each of its rows, the row or batch of the evaluation that it belongs to."""
    indices: Integers
    """Its rows' numbers among those that entered the present call, or the present loop."""
    function: Any = None
    """The function whose code they are in."""
    variables: dict[object, Held] = field(default_factory=dict)
    began: int = NO_EDITS
    """When the present call did. It may change the lists and dicts that were made since."""

    @property
    def length(self) -> int:
        return len(self.origins)

    def guard(self, holds: np.ndarray | pa.Array) -> None:
        """Leaves the rows where this is false to Python. A rule may give them any value of the right type."""
        mask = holds if isinstance(holds, np.ndarray) else to_mask(holds)
        if not mask.all():
            self.give_up(~mask)

    def give_up(self, rows: np.ndarray | slice = slice(None)) -> None:
        """Leaves these rows to Python."""
        self.evaluation.for_python[self.origins[rows]] = True

    def require_editable(self, container: object) -> None:
        if not isinstance(container, Sequence | Dict) or container.birth.time < self.began:
            raise Untranslatable("a change to a list or dict that may be shared")

    def branch(self, rows: Integers) -> "Frame":
        """Returns the frame in which these rows go on, in place of this one."""
        copies: dict[int, Held] = {}
        variables = {name: take(value, rows, copies) for name, value in self.variables.items()}
        return replace(self, origins=self.origins[rows], indices=self.indices[rows], variables=variables)

    def inner(self, rows: Integers, names: Collection[str] = ()) -> "Frame":
        """Returns a frame for a part of a statement, with these variables. A row may come many times."""
        variables = {name: take(value, rows) for name, value in self.variables.items() if name in names}
        return Frame(self.evaluation, self.origins[rows], np.arange(len(rows)), self.function, variables)
