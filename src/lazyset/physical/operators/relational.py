"""The work of the relational verbs. An engine is sent keys and returns row numbers, which make a plain plan."""

from collections.abc import Sequence
from dataclasses import replace
from types import ModuleType

import numpy as np
import pyarrow as pa

from lazyset.config import memory_budget
from lazyset.engines import engine_for
from lazyset.engines.forks import inherited_polars
from lazyset.engines.fusion import aggregate_input, with_inputs
from lazyset.engines.host import Planned
from lazyset.errors import QueryError, SchemaError
from lazyset.features import Features, Value
from lazyset.features.arrays import Integers, columns_of, list_parts, make_table, single_array
from lazyset.features.cast import conform
from lazyset.features.schema import pick
from lazyset.features.types import storage_type
from lazyset.physical.budget import afford_bytes
from lazyset.physical.operators.base import Rows, Work, key_bytes
from lazyset.plan.nodes import Cast, Concat, Memo, Node, Project, Scan, Zip
from lazyset.plan.optimize import optimize
from lazyset.plan.positions import ENDLESS, select
from lazyset.plan.relational import Aggregate, Distinct, Explode, Join, NearDistinct, Relational
from lazyset.plan.steps import Expression
from lazyset.store.rows.stored import StoredRows

_MEMORY_PER_KEY_BYTE = 3


class Replacing(Work):
    """Its result is another plan, which has no work left."""

    def __init__(self, rows: Rows, node: Relational) -> None:
        self._step = replace(node, memo=Memo())
        super().__init__(rows, self._step)
        self._plan: Node | None = None

    @property
    def num_rows(self) -> int | None:
        return self._plan.num_rows if self._plan else None

    def reach(self, wanted: int) -> int:
        return self._rows.reach(self.plan(), wanted)

    def plan(self) -> Node:
        with self._lock:
            if self._plan is None:
                with self.stopwatch.running():
                    self._plan = optimize(Project.keeping(self._fused() or self._stepwise(), self._step.columns))
                self.finished = True
        return self._plan

    def _fused(self) -> Node | None:
        """Returns the groups from one query that takes in the steps beneath, if an engine can do that."""
        if not isinstance(step := self._step, Aggregate) or (found := aggregate_input(step)) is None:
            return None
        engine, inputs = found[0], list[Planned]()

        def resolved(node: Node) -> Node:
            inputs.append(Planned(self._rows.resolve_all(node), self._rows))
            return inputs[-1].node

        rows = with_inputs(found[1], engine, resolved)
        afford_bytes(sum(self._length(node) * key_bytes(node) for node, _ in inputs))
        if engine == "Polars" and self._shares_of_memory(*inputs) > 1:
            return None
        try:
            table = engine_for(engine).aggregate_with_keys(Planned(rows, self._rows), step.keys, step.expressions)
        except QueryError:
            return None
        return Scan.of(StoredRows.of([conform(table, step.features, parse_json=True)], step.features, "groups"))

    def _stepwise(self) -> Node:
        parts = [self._rows.resolve_all(part) for part in self._step.parts]
        afford_bytes(sum(self._length(part) * key_bytes(part) for part in parts))
        return self._replacement(*parts)

    def _replacement(self, rows: Node, other: Node | None = None) -> Node:
        match step := self._step:
            case Distinct():
                keys = self._planned(rows, step.keys)
                first, last, sizes = self._engine(keys).groups(keys)
                return select(rows, {"first": first, "last": np.sort(last), "none": first[sizes == 1]}[step.keep])
            case NearDistinct():
                return select(rows, self._unlike(rows, step))
            case Aggregate():
                return self._aggregated(rows, step)
            case Explode():
                return self._exploded(rows, step)
        assert isinstance(step, Join) and other is not None
        return self._joined(rows, other, step)

    def _length(self, node: Node) -> int:
        return self._rows.reach(node, ENDLESS)

    def _planned(self, node: Node, keys: Sequence[str], values: Sequence[str] = ()) -> Planned:
        """A duration that is only a key goes as a number, since DuckDB has no nanoseconds."""
        node = Project.keeping(node, list(dict.fromkeys([*keys, *values])))
        spans = [
            name for name in keys if pa.types.is_duration(storage_type(node.features[name])) and name not in values
        ]
        return Planned(
            optimize(Cast(node, Features(dict.fromkeys(spans, Value("int64")))) if spans else node), self._rows
        )

    def _shares_of_memory(self, *inputs: Planned) -> int:
        """How many times the budget an engine would take to hold these."""
        nbytes = sum(self._length(node) * key_bytes(node) for node, _ in inputs) * _MEMORY_PER_KEY_BYTE
        rows = max(self._length(node) for node, _ in inputs)
        return 1 + max(nbytes // max(memory_budget(), 1), rows // (2**32 - 1))

    def _engine(self, *inputs: Planned) -> ModuleType:
        return engine_for("DuckDB" if inherited_polars() or self._shares_of_memory(*inputs) > 1 else "Polars")

    def _unlike(self, rows: Node, step: NearDistinct) -> Integers:
        from lazyset.algorithms.minhash import first_of_each_group

        texts = self._planned(rows, [step.column]).node
        options = {"ngram": step.ngram, "num_perm": step.num_perm, "seed": step.seed}
        return first_of_each_group(
            lambda: (table.column(0) for table in self._rows.tables(texts)), threshold=step.threshold, **options
        )

    def _aggregated(self, rows: Node, step: Aggregate) -> Node:
        columns: dict[str, pa.ChunkedArray] = {}
        for engine in dict.fromkeys(expression.engine for expression in step.expressions):
            own = [expression for expression in step.expressions if expression.engine == engine]
            data = self._planned(rows, step.keys, [name for expression in own for name in expression.reads])
            if engine == "Polars" and (shares := self._shares_of_memory(data)) > 1:
                first, table = self._aggregated_in_shares(data, step.keys, own, shares)
            else:
                first, table = engine_for(engine).aggregate(data, step.keys, own)
            columns |= columns_of(table)
        features = pick(step.features, columns)
        stored = StoredRows.of(
            [conform(make_table(columns, len(first)), features, parse_json=True)], features, "groups"
        )
        return Zip((select(Project.keeping(rows, step.keys), first), Scan.of(stored)), len(first))

    def _aggregated_in_shares(
        self, data: Planned, keys: Sequence[str], expressions: Sequence[Expression], shares: int
    ) -> tuple[Integers, pa.Table]:
        """DuckDB finds the groups, spilling if it must, and Polars gets as many whole ones at a time as fit."""
        leaders = engine_for("DuckDB").first_of_own_group(self._planned(data.node, keys))
        first, groups, sizes = np.unique(leaders, return_inverse=True, return_counts=True)
        share_of_row = ((np.cumsum(sizes) - sizes) * shares // len(leaders))[groups]
        tables = [
            engine_for("Polars").aggregate(self._rows.fetch(data.node, data.node.columns, rows), keys, expressions)[1]
            for rows in (np.flatnonzero(share_of_row == share) for share in np.unique(share_of_row))
        ]
        return first, pa.concat_tables(tables)

    def _exploded(self, rows: Node, step: Explode) -> Node:
        stored, counts = StoredRows(pick(step.features, step.names), "list items"), [np.empty(0, np.int64)]
        for table in self._rows.tables(self._planned(rows, step.names).node):
            parts = {name: list_parts(single_array(column)) for name, column in columns_of(table).items()}
            lengths = parts[step.names[0]][0]
            for own, _ in parts.values():
                if (uneven := np.flatnonzero(own != lengths)).size:
                    row, sizes = sum(map(len, counts)) + uneven[0], {n: int(p[0][uneven[0]]) for n, p in parts.items()}
                    raise SchemaError(f"Columns exploded together need lists of one length, but row {row} has {sizes}.")
            counts.append(np.maximum(lengths, 1))
            present = np.repeat(lengths > 0, counts[-1])
            places = None if present.all() else pa.array(np.cumsum(present) - 1, mask=~present)
            items = {name: own if places is None else own.take(places) for name, (_, own) in parts.items()}
            stored.append(make_table(items, len(present)))
        parents = np.repeat(np.arange(self._length(rows)), np.concatenate(counts))
        others = Project.keeping(rows, [name for name in rows.columns if name not in step.names])
        return Zip((select(others, parents), Scan.of(stored)), stored.length)

    def _joined(self, left: Node, right: Node, step: Join) -> Node:
        sides = self._planned(left, step.left_keys), self._planned(right, step.right_keys)
        lefts, rights = self._engine(*sides).matches(*sides, first_only=step.how in ("semi", "anti"))
        sizes = self._length(left), self._length(right)
        if step.how in ("semi", "anti"):
            return select(left, lefts if step.how == "semi" else _unmatched(lefts, sizes[0]))
        # The row after a side's last stands for none.
        if step.how in ("left", "full"):
            lefts, rights = _with_unmatched(lefts, rights, *sizes)
        if step.how == "right":
            rights, lefts = _with_unmatched(rights, lefts, *sizes[::-1])
        if step.how == "full":
            alone = _unmatched(rights, sizes[1])
            lefts, rights = np.append(lefts, np.full(len(alone), sizes[0])), np.append(rights, alone)
        shared = step.shared if step.how in ("right", "full") else []
        own = Project.keeping(left, [name for name in left.columns if name not in shared])
        added = Project.keeping(right, [name for name in right.columns if name not in left.columns])
        keys = Concat((Project.keeping(left, shared), Project.keeping(right, shared)), sizes)
        parts = [
            _or_none(own, lefts, sizes[0]),
            _or_none(added, rights, sizes[1]),
            select(keys, np.where(lefts < sizes[0], lefts, sizes[0] + rights)) if shared else None,
        ]
        return Zip(tuple(part for part in parts if part and part.columns), len(lefts))


def _unmatched(matched: Integers, length: int) -> Integers:
    return np.flatnonzero(np.bincount(matched, minlength=length)[:length] == 0)


def _with_unmatched(own: Integers, other: Integers, length: int, none: int) -> tuple[Integers, Integers]:
    """In the order of `own`."""
    alone = _unmatched(own, length)
    own, other = np.append(own, alone), np.append(other, np.full(len(alone), none))
    order = np.argsort(own, kind="stable")
    return own[order], other[order]


def _or_none(node: Node, rows: Integers, length: int) -> Node:
    if not (rows == length).any():
        return select(node, rows)
    nothing = StoredRows.of([conform(make_table({}, 1), Features(node.features))], node.features, "a row of nulls")
    return select(Concat((node, Scan.of(nothing)), (length, 1)), rows)
