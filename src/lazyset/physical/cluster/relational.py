"""Steps that need all their input. Rows are sent to buckets, and the operator of a single machine runs on each.

Each function returns the reports of its job's last stage. A step comes without its input, which is in `parts`.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lazyset import engines
from lazyset.algorithms.minhash.hashing import row_hashes
from lazyset.errors import CastError, LazysetError
from lazyset.features import Features
from lazyset.features.arrays import Integers, concat_tables, from_numbers, list_parts, single_array, take_rows
from lazyset.features.schema import empty_table, pick
from lazyset.features.types import identical
from lazyset.io.fs.remote import REQUESTS_AT_ONCE
from lazyset.physical.cluster.exchange import Exchange, bytes_of, exchange, table_from
from lazyset.physical.cluster.job import Job
from lazyset.physical.cluster.partitions import (
    INTEGER,
    ROW,
    Partitions,
    numbers_of,
    plan_of,
    side_by_side,
    table_of,
    with_row,
)
from lazyset.physical.cluster.sources import write_rows, write_selection
from lazyset.physical.operators.pack import packed
from lazyset.physical.queries import with_comparable_keys
from lazyset.physical.reader import single_pass
from lazyset.plan import nodes
from lazyset.plan.node import Node
from lazyset.plan.nodes import Distinct, Project, SortKey
from lazyset.runtime.threads import map_in_threads

_SAMPLES_IN_A_PARTITION = 64
_ASKER, _PLACE = "lazyset asking partition", "lazyset place in a partition"


def distinct(job: Job, step: Distinct, parts: Partitions) -> list[Any]:
    """Drops duplicates. Only keys and row numbers travel, and of a partition's equal keys at most two."""
    features = with_row(pick(step.features, step.keys))

    def candidates(number: int) -> Node:
        rows = parts.numbered(number, step.keys)
        ends: list[nodes.Keep] = ["first", "last"] if step.keep == "none" else [step.keep]
        kept = [numbers_of(Distinct(rows, step.keys, end)) for end in ends]
        return nodes.Gather(rows, (np.union1d(*kept) if len(kept) > 1 else kept[0]) - parts.rows(number).start)

    by_key = _by_key(job, "keys", len(parts), len(parts), step.keys, candidates)
    kept = _back_to(
        job, parts, lambda n: Project.keeping(step.with_children([plan_of(by_key.receive(n), features)]), [ROW])
    )
    return write_selection(job, parts, lambda number: np.sort(numbers_of(kept.receive(number))))


def aggregate(job: Job, step: nodes.Aggregate, parts: Partitions) -> list[Any]:
    """Groups rows. A group meets in one bucket, in order, and its result goes to its first row's partition.

    If all the aggregates can be merged, each partition sends one row for each of its groups. Else it sends them all.
    """

    def grouped(by: nodes.Aggregate, rows: Node) -> Node:
        return side_by_side(by.with_children([rows]), Project.keeping(Distinct(rows, step.keys, "first"), [ROW]))

    def finish(by_key: Exchange, by: nodes.Aggregate, sent: Features) -> list[Any]:
        found = _back_to(job, parts, lambda number: grouped(by, plan_of(by_key.receive(number), with_row(sent))))
        return write_rows(job, len(parts), lambda number: _in_order(found.receive(number), step.features))

    send = partial(_by_key, job, senders=len(parts), buckets=len(parts), keys=step.keys)
    if merging := _merging(step):
        try:
            groups = send("groups", rows_of=lambda number: grouped(step, parts.numbered(number)))
        except CastError:
            pass  # A part's sum may overflow, though the whole does not.
        else:
            return finish(groups, merging, step.features)
    return finish(send("rows", rows_of=parts.numbered), step, parts.plan.features)


def _merging(step: nodes.Aggregate) -> nodes.Aggregate | None:
    """Returns the step that makes a group's row of the rows that `step` gives for parts of the group."""
    bound = []
    for expression, name in zip(step.expressions, step.outputs, strict=False):
        if expression.merging is None:
            return None
        try:
            bound.append(
                engines.language_of(expression.merging).bind_aggregate(expression.merging, name, step.features)
            )
        except LazysetError:  # SQL cannot tell some names apart.
            return None
    merging = nodes.Aggregate(plan_of(empty_table(step.features), step.features), tuple(bound), step.keys)
    return merging if identical(merging.features, step.features) else None


def sort(job: Job, step: nodes.Sort, parts: Partitions) -> list[Any]:
    """Sorts rows into buckets whose bounds come from a sample. Row numbers break ties, so equal keys fill several."""
    keys, folder = list(dict.fromkeys(step.keys)), job.folder
    features, by_key_and_row = with_row(pick(step.features, keys)), (*step.by, SortKey(ROW))

    def order_of(tables: list[pa.Table]) -> Integers:
        table = concat_tables(tables)
        table = table.append_column(_PLACE, from_numbers(np.arange(table.num_rows)))
        placed = plan_of(table, Features({**features, _PLACE: INTEGER}))
        return numbers_of(nodes.Sort(placed, by_key_and_row, step.nulls_last), _PLACE)

    def sample(number: int) -> None:
        rows = parts.rows(number)
        chosen = np.unique(np.random.default_rng(number).integers(rows.start, rows.stop, _SAMPLES_IN_A_PARTITION))
        table = single_pass.fetch(parts.plan, keys, chosen).append_column(ROW, from_numbers(chosen))
        folder.write(f"sample-{number}", bytes_of(table))

    def choose_bounds(_: int) -> None:
        samples = map_in_threads(lambda n: table_from(folder.read(f"sample-{n}")), range(len(parts)), REQUESTS_AT_ONCE)
        order = order_of(samples)
        bounds = take_rows(concat_tables(samples), order[np.arange(1, len(parts)) * len(order) // len(parts)])
        folder.write("bounds", bytes_of(bounds))

    def send(number: int) -> tuple[pa.Table, Integers]:
        table, bounds = table_of(parts.numbered(number)), table_from(folder.read("bounds"))
        order = order_of([bounds, table.select(list(features))])
        buckets = np.empty(len(order), np.int64)
        buckets[order] = np.cumsum(order < bounds.num_rows)
        return table.drop_columns(ROW), buckets[bounds.num_rows :]

    job.run("sample", len(parts), sample)
    job.run("bounds", 1, choose_bounds)
    ranges = exchange(job, "rows", len(parts), len(parts), send)
    return write_rows(job, len(parts), lambda n: step.with_children([plan_of(ranges.receive(n), step.features)]))


def hash_shuffle(job: Job, step: nodes.HashShuffle, parts: Partitions) -> list[Any]:
    def send(number: int) -> tuple[pa.Table, Integers]:
        table = table_of(parts.numbered(number))
        return table, (row_hashes(numbers_of(table), step.seed) >> 32).astype(np.int64) * len(parts) >> 32

    def shuffled(number: int) -> Node:
        table = ranges.receive(number)
        order = np.argsort(row_hashes(numbers_of(table), step.seed))
        return plan_of(take_rows(table.drop_columns(ROW), order), step.features)

    ranges = exchange(job, "rows", len(parts), len(parts), send)
    return write_rows(job, len(parts), shuffled)


def join(job: Job, step: nodes.Join, parts: Partitions, others: Partitions) -> list[Any]:
    """Joins two sides. The one that sets the order is in `parts`, and stays where it is.

    Each of its partitions asks once for each of its keys, so a key that most rows have costs no more than any other.
    """
    is_mirrored, is_selection = step.how == "right", step.how in ("semi", "anti")
    ours, theirs = (step.right_keys, step.left_keys) if is_mirrored else (step.left_keys, step.right_keys)
    answers = None if others.fits_in_one else _answers(job, parts, ours, others, theirs, only_keys=is_selection)

    def joined(number: int) -> Node:
        own = parts.numbered(number, ours) if is_selection else parts.part(number)
        other = others.plan if answers is None else _in_order(answers.receive(number), others.plan.features)
        return step.with_children([other, own] if is_mirrored else [own, other])

    if is_selection:
        return write_selection(job, parts, lambda number: numbers_of(joined(number)))
    return write_rows(job, len(parts), joined)


def pack(job: Job, step: nodes.Pack, parts: Partitions) -> list[Any]:
    """Packs lists. A partition gives the rows that begin among its items, and reads on to fill the last of them."""

    def count_items(number: int) -> int:
        tables = single_pass.tables(parts.part(number, step.names[:1]))
        return sum(int(list_parts(single_array(table.column(0)))[0].sum()) for table in tables)

    ends = np.cumsum([0, *job.run("items", len(parts), count_items)])

    def rows_of(number: int) -> Node:
        first, stop = (-(-int(end) // step.length) for end in ends[number : number + 2])
        rest, start = parts.onwards(number), parts.rows(number).start
        return packed(
            single_pass, step.with_children([rest]), start, first * step.length - int(ends[number]), stop - first
        )

    return write_rows(job, len(parts), rows_of)


def _answers(
    job: Job, parts: Partitions, ours: Sequence[str], others: Partitions, theirs: Sequence[str], *, only_keys: bool
) -> Exchange:
    """Returns for each of `parts` the rows of `others` that have one of its keys."""
    keys, count = tuple(f"lazyset key {number}" for number in range(len(ours))), max(len(parts), len(others))
    asking = Features(
        {key: parts.plan.features[name] for key, name in zip(keys, ours, strict=True)} | {_ASKER: INTEGER}
    )

    def questions(number: int) -> Node:
        own = Project(parts.part(number), dict(zip(keys, ours, strict=True)))
        table = table_of(Distinct(own, keys, "first"))
        return plan_of(table.append_column(_ASKER, from_numbers(np.full(table.num_rows, number))), asking)

    def offers(number: int) -> Node:
        rows = others.numbered(number)
        present = np.logical_and.reduce(
            [column.is_valid().to_numpy() for column in table_of(rows).select(theirs).columns]
        )
        rows = nodes.Gather(rows, np.flatnonzero(present))  # A null matches nothing.
        return Distinct(rows, tuple(theirs), "first") if only_keys else rows

    def answer(number: int) -> tuple[pa.Table, Integers]:
        sides = plan_of(asked.receive(number), asking), plan_of(offered.receive(number), with_row(others.plan.features))
        matches = table_of(
            Project.keeping(nodes.Join(sides, keys, tuple(theirs), "inner"), [_ASKER, *sides[1].columns])
        )
        return matches.drop_columns(_ASKER), numbers_of(matches, _ASKER)

    asked = _by_key(job, "questions", len(parts), count, keys, questions)
    offered = _by_key(job, "offers", len(others), count, theirs, offers)
    return exchange(job, "answers", count, len(parts), answer)


def _by_key(
    job: Job, stage: str, senders: int, buckets: int, keys: Sequence[str], rows_of: Callable[[int], Node]
) -> Exchange:
    """Returns buckets in which equal keys meet. DuckDB hashes them, and takes -0.0 for 0.0 and all NaNs for one."""

    def send(number: int) -> tuple[pa.Table, Integers]:
        table = table_of(rows := rows_of(number))
        names = {f"k{place}": key for place, key in enumerate(keys)}
        only_keys = with_comparable_keys(Project(plan_of(table, rows.features), names), list(names))
        sql = f"(hash({', '.join(names)}) % {buckets})::bigint"
        bucket = engines.language_of(sql).bind(sql, "bucket", only_keys.features)
        return table, numbers_of(nodes.WithColumns(only_keys, (bucket,)), "bucket")

    return exchange(job, stage, senders, buckets, send)


def _back_to(job: Job, parts: Partitions, rows_of: Callable[[int], Node]) -> Exchange:
    """Returns for each partition those of the tasks' rows whose `ROW` lies in it."""

    def send(number: int) -> tuple[pa.Table, Integers]:
        table = table_of(rows_of(number))
        return table, parts.holding(numbers_of(table))

    return exchange(job, "back", len(parts), len(parts), send)


def _in_order(table: pa.Table, features: Features) -> Node:
    return plan_of(take_rows(table.select(list(features)), np.argsort(numbers_of(table))), features)
