"""The values that a verb compares or measures, for a name that may lead to a nested field, to chats or to media."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import pyarrow as pa

from lazyset.api.keys import with_field
from lazyset.api.view import View
from lazyset.classes import classes
from lazyset.features import Feature, Features, Value
from lazyset.features.fields import Field
from lazyset.physical.cluster.job import workers_for_rows
from lazyset.physical.cluster.texts import Texts
from lazyset.physical.reader import single_pass
from lazyset.physical.workers import Workers
from lazyset.plan.nodes import Project
from lazyset.plan.optimize import optimize

V = TypeVar("V", bound=View)


def field_of(view: View, name: str) -> Field:
    return Field.named(name, view._final_features())


def values(view: V, name: str) -> V:
    """Returns the one column `value`, with the values of a column or a field."""
    field = field_of(view, name)
    if field.path:
        return nested_values(view, field)
    return view.select_columns([name]).rename_columns({name: "value"})


def nested_values(view: V, field: Field) -> V:
    """Returns the one column `value`, with the values of a field within a column."""
    return _computed(view, field, field.values, field.feature)


def texts(view: V, name: str) -> V:
    """Returns the one column `value`, with the text of a column or a field."""
    (field := field_of(view, name)).require_text()
    if isinstance(field.feature, Value):
        return values(view, name)
    return _computed(view, field, field.texts, Value("string"))


def digests(view: V, name: str) -> V:
    """Returns the one column `value`, which is equal for two rows if their media have the same bytes."""
    field = field_of(view, name)
    return _computed(view, field, field.digests, Value("binary"))


def text_batches(view: View, key: Any) -> Iterator[pa.ChunkedArray]:
    """Returns the text of a column, a field or an expression, a batch at a time. The key is checked now."""
    view, name = with_field(view, key)
    (field := field_of(view, name)).require_text()
    plan = optimize(Project.keeping(view._as_query_input(), [field.column]))
    return (field.texts(table.column(0)) for table in single_pass.tables(plan))


def workers_for_texts(*views: View) -> Workers | None:
    """Returns the cluster's workers, if these are datasets whose text is to be compared there."""
    are_datasets = all(isinstance(view, classes.Dataset) for view in views)
    return workers_for_rows(*(view._plan for view in views)) if are_datasets else None


def partitioned_texts(view: View, key: Any) -> Texts:
    view, name = with_field(view, key)
    (field := field_of(view, name)).require_text()
    return Texts.of(view._as_query_input(), field)


def _computed(view: V, field: Field, convert: Callable[[pa.ChunkedArray], Any], feature: Feature) -> V:
    rows: Any = view.select_columns([field.column]).with_format("arrow")  # type: ignore[attr-defined]
    options = {"cache": False} if isinstance(view, classes.Dataset) else {}
    rows = rows.map(partial(_converted, convert), batched=True, features=Features(value=feature), **options)
    return rows.with_format(None)


def _converted(convert: Callable[[pa.ChunkedArray], Any], table: pa.Table) -> pa.Table:
    return pa.table({"value": convert(table.column(0))})
