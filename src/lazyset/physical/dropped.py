"""The rows that a step has left out: those on which its function failed, and those that it rejected."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lazyset.errors import QueryError
from lazyset.features import Features, Value
from lazyset.features.arrays import Integers
from lazyset.io.in_memory import columns_plan
from lazyset.physical.functions.step import FunctionStep
from lazyset.physical.operators.filter import FilterOperator
from lazyset.physical.operators.map import MapOperator
from lazyset.physical.reader import access, local_operator_of, operator_of
from lazyset.physical.results import materialize_functions
from lazyset.plan.node import Node
from lazyset.plan.nodes import Distinct, Filter, Project, PythonFilter, PythonStep, Zip
from lazyset.plan.positions import Positions, as_array, select


def without_failed_rows(node: PythonStep) -> Node:
    """Returns a finished step without the rows that `on_error="skip"` leaves out. A filter has done so itself."""
    operator = operator_of(node)
    if node.call.on_error == "skip" and isinstance(operator, MapOperator) and operator.failed_rows:
        return other_rows(node, np.array(operator.failed_rows))
    return node


def failed_rows(node: PythonStep) -> Node:
    """Returns the rows of a finished step's input on which its function failed."""
    errors = _errors_of(node)
    rows = np.array(list(errors), np.int64)
    return with_errors(select(materialize_functions(node.child), rows), list(errors), list(errors.values()))


def with_errors(rows: Node, numbers: Sequence[int], errors: Sequence[str]) -> Node:
    """Returns the rows after the columns `row` and `error`. Their own columns of those names get a suffix."""
    features = Features(row=Value("int64"), error=Value("string"))
    report = columns_plan({"row": numbers, "error": errors}, features, use_json=False)
    taken = [*features, *rows.columns]
    names = {_unused(name, taken) if name in features else name: name for name in rows.columns}
    return Zip((report, Project(rows, names)), len(numbers)) if names else report


def rejected_rows(node: PythonFilter | Filter | Distinct) -> Node:
    """Returns the rows of a step's input that it did not keep, without any on which its function failed."""
    child = materialize_functions(node.child)
    if isinstance(node, PythonFilter):
        operator = local_operator_of(node)
        assert isinstance(operator, FilterOperator)
        operator.finish()
        return other_rows(child, np.append(as_array(operator.positions), np.array(list(_errors_of(node)), np.int64)))
    if isinstance(node, Filter) and not node.predicate.repeatable:
        raise QueryError(
            "rejected() evaluates the filter again, and this one may then give other rows. "
            "Put its value in a column with with_columns, call cache(), and filter by that column."
        )
    number = _unused("row", child.columns)
    numbers = columns_plan({number: np.arange(access.count(child))}, None, use_json=False)
    kept = Project.keeping(replace(node, child=Zip((child, numbers), access.count(child))), [number])
    return other_rows(child, access.fetch(kept, [number], range(access.count(kept))).column(0).to_numpy())


def other_rows(plan: Node, rows: Positions) -> Node:
    """Returns all of a plan's rows but these, in order."""
    is_wanted = np.ones(access.count(plan), bool)
    is_wanted[as_array(rows)] = False
    wanted: Integers = np.flatnonzero(is_wanted)
    return select(plan, wanted)


def _errors_of(node: PythonStep) -> dict[int, str]:
    operator = operator_of(node)
    step = operator.step if isinstance(operator, MapOperator | FilterOperator) else None
    return step.errors if isinstance(step, FunctionStep) else {}


def _unused(name: str, taken: Sequence[str]) -> str:
    while name in taken:
        name += "_input"
    return name
