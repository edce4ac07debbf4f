"""A query as SQL.

Every fragment has the columns `c0`, `c1`... and a key `rn` that rises with the row order, because DuckDB
keeps no order through a join or through some filters.
"""

import re
from collections.abc import Iterable, Sequence
from itertools import accumulate
from typing import NamedTuple

import pyarrow as pa

from lazyset.engines.duckdb.session import Session
from lazyset.engines.duckdb.syntax import Parsed, literal, quote, require_unambiguous
from lazyset.engines.duckdb.trees import text_of
from lazyset.engines.inputs import BatchInput, Numbered, ParquetInput, TableInput
from lazyset.engines.support import signed_keys
from lazyset.features import Features, Value
from lazyset.features.schema import pick
from lazyset.features.types import storage_type
from lazyset.plan import nodes
from lazyset.plan.node import Node, Unary, walk
from lazyset.plan.steps import Expression, columns_read

ROW = '"lazyset row number"'
_SQL_TYPES = {
    **{f"int{bits}": name for bits, name in ((8, "tinyint"), (16, "smallint"), (32, "integer"), (64, "bigint"))},
    **{f"uint{bits}": name for bits, name in ((8, "utinyint"), (16, "usmallint"), (32, "uinteger"), (64, "ubigint"))},
    "double": "double",
}
_ORDERED_AGGREGATES = frozenset(
    "any_value arbitrary arg_max arg_max_null arg_min arg_min_null argmax argmin array_agg first group_concat last "
    "list listagg max_by min_by string_agg".split()
)


class Fragment(NamedTuple):
    sql: str
    in_order: bool = True
    """Whether the rows already come in the order of `rn`."""
    dense: bool = True
    """Whether `rn` counts 0, 1, 2..."""

    def numbered(self) -> "Fragment":
        if self.dense:
            return self
        return Fragment(f"select * replace (row_number() over (order by rn) - 1 as rn) from ({self.sql})", False)

    def named(self, names: Sequence[str], *, with_row: bool = False) -> str:
        """Returns SQL for the rows in order under their real names, and with `with_row` their key as `ROW`."""
        items = [f"c{n} as {quote(name)}" for n, name in enumerate(names)]
        if with_row or not items:
            items.append(f"rn as {ROW}")
        # Qualified, since a column of the user's may be called `rn`.
        return f"select {', '.join(items)} from ({self.sql}) f{'' if self.in_order else ' order by f.rn'}"


def compile_query(node: Node, session: Session, *, guarded: bool = False) -> Fragment:
    """Returns SQL for a query's rows. If it is `guarded`, DuckDB can move no filter from its place."""
    inputs = [compile_query(child, session, guarded=guarded) for child in node.children]
    match node:
        case ParquetInput():
            return _read_parquet(node)
        case TableInput():
            return Fragment(f"from {session.register(node.features, lambda: [node.table])}")
        case BatchInput():
            return Fragment(f"from {session.register(node.features, lambda: node.read(node.columns))}")
        case nodes.Join():
            return _join(inputs[0], inputs[1], node)
        case nodes.Concat():
            starts = zip(inputs, accumulate(node.lengths, initial=0), strict=False)
            parts = (f"select * replace (rn + {start} as rn) from ({part.numbered().sql})" for part, start in starts)
            return Fragment(" union all ".join(parts), False)
        case nodes.Zip():
            first, *others = (f"({part.numbered().sql}) p{n}" for n, part in enumerate(inputs))
            tables = first + "".join(f" join {part} using (rn)" for part in others)
            items = [f"p{n}.c{c}" for n, part in enumerate(node.parts) for c in range(len(part.columns))]
            return Fragment(f"select {_aliased(items)} from {tables}", False)
        case nodes.Filter() if guarded:  # No predicate is moved through a limit.
            return _apply(node, inputs[0]._replace(sql=f"from ({inputs[0].sql}) limit {2**61}"), session)
    assert isinstance(node, Unary)
    return _apply(node, inputs[0], session)


def _apply(node: Unary, child: Fragment, session: Session) -> Fragment:
    match node:
        case Numbered():
            return _select(child.numbered(), [*_references(node.child, node.child.columns), "rn"])
        case nodes.Project():
            return _select(child, _references(node.child, node.names.values()))
        case nodes.Cast():
            types = {name: f"::{_SQL_TYPES[str(storage_type(target))]}" for name, target in node.targets.items()}
            return _select(child, [f"c{n}{types.get(name, '')}" for n, name in enumerate(node.columns)])
        case nodes.Slice():
            return _slice(child, node)
        case nodes.Gather():
            indices = pa.table({"index": node.indices})
            wanted = session.register(Features(index=Value("int64")), lambda: [indices])
            rows = child.numbered().sql
            return Fragment(f"select t.* replace (w.rn as rn) from ({rows}) t join {wanted} w on t.rn = w.c0", False)
        case nodes.Filter():
            rows = evaluated(child, node.child.columns, node.expressions, carry=True)
            return Fragment(f"select * exclude (e0) from ({rows}) where e0", False, False)
        case nodes.WithColumns():
            rows = evaluated(child, node.child.columns, node.expressions, carry=True)
            references = {name: f"c{n}" for n, name in enumerate(node.child.columns)}
            references |= {name: f"e{n}" for n, name in enumerate(node.outputs)}
            return _select(Fragment(rows, False, child.dense), [references[name] for name in node.columns])
        case nodes.Sort():
            return _sort(child, node)
        case nodes.Distinct():
            return _distinct(child, node)
    assert isinstance(node, nodes.Aggregate)
    return _aggregate(child, node, session)


def _slice(child: Fragment, node: nodes.Slice) -> Fragment:
    child = child.numbered()
    within = f"rn >= {node.start}" + ("" if node.stop is None else f" and rn < {node.stop}")
    stride = f" and (rn - {node.start}) % {node.step} = 0" * (node.step > 1)
    renumbered = f"(rn - {node.start}) // {node.step}"
    return child._replace(sql=f"select * replace ({renumbered} as rn) from ({child.sql}) where {within}{stride}")


def _sort(child: Fragment, node: nodes.Sort) -> Fragment:
    nulls = "nulls last" if node.nulls_last else "nulls first"
    keys = [
        f"{'-' * is_negated}{value} {'desc' if is_descending else 'asc'} {nulls}"
        for value, (_, is_negated, is_descending) in zip(
            _references(node.child, node.keys), signed_keys(node), strict=True
        )
    ]
    order = f"order by {', '.join(keys)}, rn"
    rows = child.sql if node.limit is None else f"from ({child.sql}) {order} limit {node.limit}"
    return Fragment(f"select * replace (row_number() over ({order}) - 1 as rn) from ({rows})", False)


def _distinct(child: Fragment, node: nodes.Distinct) -> Fragment:
    end = "max" if node.keep == "last" else "min"
    items = [f"arg_{end}_null(t.c{n}, t.rn) as c{n}" for n in range(len(node.columns))]
    keys = ", ".join(f"t.{key}" for key in _references(node.child, node.keys))
    groups = f"({child.sql}) t group by {keys}" + " having count(*) = 1" * (node.keep == "none")
    return Fragment(f"select {', '.join(items)}, {end}(t.rn) as rn from {groups}", False, False)


def _aggregate(child: Fragment, node: nodes.Aggregate, session: Session) -> Fragment:
    reads = pick(node.child.features, sorted(columns_read(node.expressions)))
    require_unambiguous(reads)
    keys = [f'"lazyset key {n}"' for n in range(len(node.keys))]
    given = zip(_references(node.child, [*reads, *node.keys]), [*map(quote, reads), *keys], strict=True)
    rows = f"select {', '.join(f'f.{value} as {name}' for value, name in given)}, f.rn as {ROW} from ({child.sql}) f"
    values = [f"(\n{_in_row_order(expression.native, session)}\n)" for expression in node.expressions]
    groups = f"with self as ({rows}) select {', '.join(keys + values)}, min({ROW}) from self group by {', '.join(keys)}"
    # Named outside, where no expression can take an alias for a column.
    names = ", ".join(f"c{n}" for n in range(len(node.columns)))
    return Fragment(f"from ({groups}) t({names}, rn)", False, False)


def _in_row_order(text: str, session: Session) -> str:
    """Returns the SQL with the row order added to each aggregate that depends on it.

    Threads would otherwise hand an aggregate its rows in any order.
    """
    parsed = Parsed.of(f"select {text}\nfrom self", session)
    calls = [node for node in parsed.nodes() if node.get("function_name", "").lower() in _ORDERED_AGGREGATES]
    if not (calls := [call for call in calls if not call["distinct"]]):
        return text
    by_row = Parsed.of(f"select first(1 order by {ROW})", session).root
    assert by_row is not None and parsed.root is not None
    for call in calls:  # After any order of the user's own, it settles the ties.
        call["order_bys"]["orders"] += by_row["select_list"][0]["order_bys"]["orders"]
    return text_of(parsed.root["select_list"][0])


def evaluated(child: Fragment, columns: Sequence[str], expressions: Sequence[Expression], *, carry: bool) -> str:
    """Returns SQL for `rn` and the expressions' values as `e0`, `e1`..., with the child's own columns if `carry`."""
    reads = dict.fromkeys(name for expression in expressions for name in expression.reads)
    # Names that no expression can mean, for the columns that only ride along.
    hidden = [name if name in reads else f"lazyset column {n}" for n, name in enumerate(columns)]
    carried = [f"{quote(name)} as c{n}" for n, name in enumerate(hidden) if carry]
    # On lines of their own, in case one ends in a comment.
    values = [f"(\n{expression.native}\n) as e{n}" for n, expression in enumerate(expressions)]
    if all(expression.row_wise for expression in expressions):
        child = child._replace(in_order=True)
    items = ", ".join([*values, *carried, f"{ROW} as rn"])
    return f"with self as ({child.named(hidden, with_row=True)}) select {items} from self"


def _join(left: Fragment, right: Fragment, node: nodes.Join) -> Fragment:
    ours, theirs = node.parts
    pairs = zip(_references(ours, node.left_keys), _references(theirs, node.right_keys), strict=True)
    equal = " and ".join(f"l.{left_key} = r.{right_key}" for left_key, right_key in pairs)
    if node.how == "semi":
        return Fragment(f"select l.* from ({left.sql}) l semi join ({right.sql}) r on {equal}", False, False)
    if any(isinstance(step, nodes.Join) for step in walk(ours)):  # Each join multiplies the key, which could overflow.
        left = left.numbered()
    references = {
        name: f"{side}.c{n}" for side, part in (("r", theirs), ("l", ours)) for n, name in enumerate(part.columns)
    }
    items = [f"{references[name]} as c{n}" for n, name in enumerate(node.columns)]
    tables = f"({left.sql}) l join ({right.numbered().sql}) r on {equal}"
    return Fragment(f"select {', '.join(items)}, l.rn * {theirs.num_rows} + r.rn as rn from {tables}", False, False)


def _references(node: Node, names: Iterable[str]) -> list[str]:
    indices = {name: n for n, name in enumerate(node.columns)}
    return [f"c{indices[name]}" for name in names]


def _aliased(items: Sequence[str]) -> str:
    return ", ".join([*(f"{item} as c{n}" for n, item in enumerate(items)), "rn"])


def _select(child: Fragment, items: Sequence[str]) -> Fragment:
    return child._replace(sql=f"select {_aliased([f't.{item}' for item in items])} from ({child.sql}) t")


def _read_parquet(node: ParquetInput) -> Fragment:
    schema = node.files[0].schema
    paths = ", ".join(literal(re.sub(r"([\[*?])", r"[\1]", file.path)) for file in node.files)
    aliases = ", ".join(f"f{n}" for n in range(len(schema)))
    starts = list(accumulate((file.file_rows for file in node.files[:-1]), initial=0))
    number = "file_row_number" + (f" + ({starts}::bigint[])[file_index::bigint + 1]" if len(starts) > 1 else "")
    items = [f"f{schema.get_field_index(name)} as c{n}" for n, name in enumerate(node.names)]
    source = f"read_parquet([{paths}], hive_partitioning = false, can_have_nan = true) t({aliases})"
    within = "" if node.is_whole else f" where {number} between {node.start} and {node.start + (node.length or 0) - 1}"
    return Fragment(f"select {', '.join(items)}, {number} - {node.start} as rn from {source}{within}")
