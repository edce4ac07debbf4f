"""What became of a dataset's rows: a function's results as columns, around the rows on which it failed."""

from dataclasses import replace
from typing import Any

import numpy as np

from lazyset.plan.steps import Derived, Failure, Outputs
from lazyset.udf.assembly import Part, assemble
from lazyset.udf.filtering import filter_result, mask_result
from lazyset.udf.guard import Failed
from lazyset.udf.inputs import Inputs
from lazyset.udf.mapping import MapResult

Group = tuple[list[int], Derived]
"""Some of the calls, and their result."""


class Outcome:
    """It narrows each batch that failed to its bad rows, by calling the function on halves."""

    def __init__(
        self, inputs: Inputs, results: list[Any], outputs: Outputs | None, rank: int | None, *, is_filed: bool = False
    ) -> None:
        self._inputs, self._outputs, self._rank = inputs, outputs, rank
        failed = {}
        if inputs.call.tolerates_errors:
            failed = {index: each for index, each in enumerate(results) if type(each) is Failed}
        self.first_error = next((each.error for each in failed.values()), None)
        self._answered, self._mapped = [index for index in range(len(results)) if index not in failed], None
        self._groups = self._failed_groups(failed) if failed else []
        if self._answered:
            results = [results[index] for index in self._answered] if failed else results
            inputs = inputs.of_items(self._answered, results) if failed else inputs
            self._mapped = None if outputs is None else MapResult(inputs, results, outputs, is_filed=is_filed)
            self._groups += [(self._answered, self._mapped.whole() if self._mapped else filter_result(inputs, results))]

    def whole(self) -> Derived:
        if len(self._groups) == 1:
            return self._groups[0][1]
        parts = [Part(result, np.arange(len(calls)), np.array(calls)) for calls, result in self._groups]
        return assemble(self._inputs, self._outputs, parts)

    def by_shape(self) -> list[Group]:
        """Returns groups in which no call has a column, a type or a failure because of another."""
        if not (shapes := self._mapped.by_shape() if self._mapped else []):
            return self._groups
        return [*self._groups[:-1], *(([self._answered[call] for call in calls], result) for calls, result in shapes)]

    def _failed_groups(self, failed: dict[int, Failed]) -> list[Group]:
        if not self._inputs.call.batched:
            return [(list(failed), self._without_values(list(failed.values())))]
        return [([index], self._narrowed(self._inputs.batches[index], each)) for index, each in failed.items()]

    def _without_values(self, failed: list[Failed]) -> Derived:
        """Returns a row for each of these failures. A filter lets none of them pass."""
        result = Derived(len(failed), (), {}, idle=True)
        if self._outputs is None:
            result = mask_result(np.zeros(len(failed), bool), self._inputs)
        failures = tuple(Failure(row, row, each.text) for row, each in enumerate(failed))
        return result._replace(lengths=(), failures=failures)

    def _narrowed(self, rows: range, failed: Failed) -> Derived:
        if len(rows) == 1:
            return self._without_values([failed])
        call, middle, parts = self._inputs.call, len(rows) // 2, []
        for number, half in enumerate([rows[:middle], rows[middle:]]):
            # Only single rows are tried again, or each bad row would cost a wait at every halving.
            inputs = self._inputs.unseen(half, call if len(half) == 1 else replace(call, retries=0))
            [result] = inputs.results(self._rank)
            if type(result) is Failed:
                derived = self._narrowed(half, result)
            else:
                derived = Outcome(inputs, [result], self._outputs, self._rank).whole()
            parts.append(Part(derived, np.array([0]), np.array([number])))
        both = assemble(self._inputs.unseen(rows, call), self._outputs, parts, np.array([0, middle, len(rows)]))
        return both._replace(lengths=(both.num_rows,))
