"""A query as a `LazyFrame`."""

from collections.abc import Mapping

import numpy as np
import polars as pl

from lazyset.engines.inputs import ROW_ID, BatchInput, Numbered, ParquetInput, TableInput, input_bytes, shares_of_memory
from lazyset.engines.polars.bind import uses_selectors
from lazyset.engines.polars.frames import batch_source, column, empty_frame, to_frame
from lazyset.engines.support import POLARS_ROWS, signed_keys
from lazyset.features import Features
from lazyset.plan import nodes
from lazyset.plan.node import Node

_ROW = "lazyset row number"
_SPARSE = 16


def compile_query(node: Node) -> pl.LazyFrame:
    match node:
        case ParquetInput():
            frame = pl.scan_parquet([file.path for file in node.files], glob=False, hive_partitioning=False)
            frame = frame if node.is_whole else frame.slice(node.start, node.length)
            return _project(frame, dict(zip(node.columns, node.names, strict=True)))
        case TableInput():
            return to_frame(node.table).lazy()
        case BatchInput():
            return batch_source(node)
        case nodes.Join():
            return _join(compile_query(node.parts[0]), compile_query(node.parts[1]), node)
        case nodes.Concat():
            return pl.concat(map(compile_query, node.parts))
        case nodes.Zip():
            return pl.concat([compile_query(part) for part in node.parts if part.columns], how="horizontal")
    return _apply(node, compile_query(node.children[0]))


def _apply(node: Node, frame: pl.LazyFrame) -> pl.LazyFrame:
    match node:
        case Numbered():
            return frame.with_row_index(node.name)
        case nodes.Project():
            return _project(frame, node.names)
        case nodes.Cast():
            return _cast(frame, node.targets)
        case nodes.Slice():
            length = None if node.stop is None else max(0, min(node.stop - node.start, POLARS_ROWS))
            frame = frame.slice(min(node.start, POLARS_ROWS), length)
            return frame if node.step == 1 else frame.gather_every(node.step)
        case nodes.Gather():
            return _gather(frame, node)
        case nodes.Filter():
            return _filter(frame, node)
        case nodes.WithColumns():
            return _cast(_with_columns(frame, node), node.outputs)
        case nodes.Sort():
            return _sort(frame, node)
        case nodes.Distinct():
            distinct = frame.with_row_index(_ROW).unique(pl.selectors.by_name(node.keys), keep=node.keep)
            return distinct.sort(_ROW).drop(_ROW)
    assert isinstance(node, nodes.Aggregate)
    return _aggregate(frame, node)


def _project(frame: pl.LazyFrame, names: Mapping[str, str]) -> pl.LazyFrame:
    return frame.select(column(old).alias(new) for new, old in names.items())


def _cast(frame: pl.LazyFrame, features: Features) -> pl.LazyFrame:
    return frame.with_columns(column(name).cast(dtype) for name, dtype in empty_frame(features).schema.items())


def _filter(frame: pl.LazyFrame, node: nodes.Filter) -> pl.LazyFrame:
    predicate = node.predicate
    if not _would_select_row_id(node):
        return frame.filter(predicate.native)
    mask = frame.drop(ROW_ID).with_columns(predicate.native.alias(_ROW)).select(_ROW)
    return pl.concat([frame, mask], how="horizontal").filter(_ROW).drop(_ROW)


def _with_columns(frame: pl.LazyFrame, node: nodes.WithColumns) -> pl.LazyFrame:
    natives = [expression.native for expression in node.expressions]
    if not _would_select_row_id(node):
        return frame.with_columns(natives)
    return pl.concat([frame.drop(ROW_ID).with_columns(natives), frame.select(ROW_ID)], how="horizontal")


def _would_select_row_id(node: nodes.Evaluation) -> bool:
    """Tells whether an expression such as `pl.all()` would take the row id for one of the user's columns."""
    return ROW_ID in node.child.features and any(uses_selectors(each.native) for each in node.expressions)


def _sort(frame: pl.LazyFrame, node: nodes.Sort) -> pl.LazyFrame:
    keys = signed_keys(node)
    by = [-column(name) if is_negated else column(name) for name, is_negated, _ in keys]
    descending = [is_descending for _, _, is_descending in keys]
    frame = frame.sort(by, descending=descending, nulls_last=node.nulls_last, maintain_order=True)
    return frame if node.limit is None else frame.head(node.limit)


def _aggregate(frame: pl.LazyFrame, node: nodes.Aggregate) -> pl.LazyFrame:
    keys = {f"lazyset key {index}": name for index, name in enumerate(node.keys)}
    by = [column(name).alias(alias) for alias, name in keys.items()]

    def grouped(rows: pl.LazyFrame) -> pl.LazyFrame:
        return rows.group_by(by).agg(*(expression.native for expression in node.expressions), pl.col(_ROW).min())

    frame = frame.with_row_index(_ROW)
    if (shares := shares_of_memory(input_bytes(node))) == 1:
        groups = grouped(frame)
    else:  # Polars does not spill, so it is given as many whole groups at a time as fit.
        share = pl.struct(by).hash() % shares
        groups = pl.concat(grouped(frame.filter(share == number)).collect() for number in range(shares)).lazy()
    return _project(groups.sort(_ROW), {name: alias for alias, name in keys.items()} | {n: n for n in node.outputs})


def _join(left: pl.LazyFrame, right: pl.LazyFrame, node: nodes.Join) -> pl.LazyFrame:
    # By position, so that no name of the user's can meet another.
    ours, theirs = (part.columns for part in node.parts)
    lefts, rights = {name: f"l{n}" for n, name in enumerate(ours)}, {name: f"r{n}" for n, name in enumerate(theirs)}
    joined = _project(left, {alias: name for name, alias in lefts.items()}).join(
        _project(right, {alias: name for name, alias in rights.items()}),
        left_on=[lefts[name] for name in node.left_keys],
        right_on=[rights[name] for name in node.right_keys],
        how=node.how,
        maintain_order="left_right" if node.how == "inner" else "left",
        coalesce=False,
    )
    return _project(joined, {name: lefts.get(name) or rights[name] for name in node.columns})


def _gather(frame: pl.LazyFrame, node: nodes.Gather) -> pl.LazyFrame:
    indices = node.indices
    if len(indices) * _SPARSE < (node.child.num_rows or 0):
        # A gather reads all its input, but a filter on the row number skips row groups.
        wanted, indices = np.unique(indices, return_inverse=True)
        members = pl.Series(wanted, dtype=pl.get_index_type()).implode()
        frame = frame.with_row_index(_ROW).filter(pl.col(_ROW).is_in(members)).drop(_ROW)
    return frame.gather(pl.Series(indices, dtype=pl.get_index_type()))
