"""What the tables and columns in a query are, so that its results keep features such as `ClassLabel`.

The query is rewritten on the way, as `meaning` describes.
"""

import copy
from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from lazyset.engines.duckdb import json_values, labels
from lazyset.engines.duckdb.meaning import Context, Found, resolve, resolve_within
from lazyset.engines.duckdb.syntax import Tree
from lazyset.engines.duckdb.trees import constant_of, rewrite, text_of, tree_of
from lazyset.engines.labels import class_number, one_label
from lazyset.errors import QueryError
from lazyset.features import ClassLabel, Feature, Features, Json, List, Value
from lazyset.features.dtypes import is_text
from lazyset.features.types import NULL


class Relation(NamedTuple):
    columns: list[tuple[str, Feature | None]]
    """Each column's lower-case name, and its feature if that is known."""
    complete: bool = True
    """Whether these are all its columns, in order."""

    def feature(self, name: str) -> Feature | None:
        return next((feature for column, feature in self.columns if column == name.lower()), None)

    def has(self, name: str) -> bool:
        return any(column == name.lower() for column, _ in self.columns)


class _From(NamedTuple):
    whole: Relation
    """What `*` gives."""
    named: dict[str, Relation]


@dataclass(frozen=True)
class _Scope:
    tables: Mapping[str, Relation]
    params: Mapping[str, Any]
    text_parameters: Mapping[str, Sequence[bool]]
    numeral_names: Set[str]
    outer: Callable[[list[str]], Found] = field(default=lambda path: (None, len(path)))
    """Finds a column of the query around this one."""

    def context(self, source: _From, aliases: Relation | None = None) -> Context:
        """Returns what names mean over these tables. One that none of them has may be an alias, or an outer column."""

        def find(path: list[str]) -> Found:
            if len(path) > 1 and path[0] in source.named:
                return source.named[path[0]].feature(path[1]), 2
            if source.whole.has(path[0]) or not source.whole.complete:
                return source.whole.feature(path[0]), 1
            return (aliases.feature(path[0]), 1) if aliases and aliases.has(path[0]) else self.outer(path)

        def subquery(node: Tree) -> Feature | None:
            return next((feature for _, feature in _query(node, replace(self, outer=find)).columns), None)

        return Context(find, subquery, self.params, self.text_parameters, self.numeral_names)


_UNKNOWN = Relation([], complete=False)
_NO_TABLE = _From(Relation([]), {})


def resolve_query(
    root: Tree | None,
    tables: Mapping[str, Features],
    params: Any = None,
    text_parameters: Mapping[str, Sequence[bool]] | None = None,
) -> Relation:
    """Returns the results of a query, after rewriting it in place."""
    relations = {table.lower(): Relation([(n.lower(), f) for n, f in each.items()]) for table, each in tables.items()}
    given = params.items() if isinstance(params, Mapping) else enumerate(params or (), 1)
    names = labels.numeral_names(feature for each in tables.values() for feature in each.values())
    scope = _Scope(relations, {str(name).lower(): value for name, value in given}, text_parameters or {}, names)
    return _UNKNOWN if root is None else _query(root, scope)


def _query(node: Tree, scope: _Scope) -> Relation:
    for cte in node["cte_map"]["map"]:
        relation = _aliased(_query(cte["value"]["query_node"], scope), cte["value"]["aliases"])
        scope = replace(scope, tables={**scope.tables, cte["key"].lower(): relation})
    if node["type"] == "SET_OPERATION_NODE":
        return _set_operation(node, scope)
    if node["type"] == "RECURSIVE_CTE_NODE":
        first = _aliased(_query(node["left"], scope), node["aliases"])
        inner = replace(scope, tables={**scope.tables, node["cte_name"].lower(): first})
        return _united([first, _query(node["right"], inner)], by_name=False)
    return _select(node, scope) if node["type"] == "SELECT_NODE" else _UNKNOWN


def _set_operation(node: Tree, scope: _Scope) -> Relation:
    result = _united([_query(child, scope) for child in node["children"]], node["setop_type"] == "UNION_BY_NAME")
    is_sorted = any(modifier.get("orders") for modifier in node["modifiers"])
    if is_sorted and any(isinstance(feature, Json) for _, feature in result.columns):
        # A union can be sorted only by its columns, and not by the values in them.
        outer = tree_of("(select * from (select 1))")["subquery"]["node"]
        outer["modifiers"], outer["from_table"]["subquery"]["node"] = node["modifiers"], node | {"modifiers": []}
        node.clear()
        node.update(outer)
        _resolve_modifiers(node, result, scope.context(_From(result, {})))
    return result


def _select(node: Tree, scope: _Scope) -> Relation:
    source, result = _source(node["from_table"], scope), Relation([])
    for item in node["select_list"]:
        context = scope.context(source, result)
        result = _beside(result, _star(item, source, context) if item["class"] == "STAR" else _item(item, context))
    context = scope.context(source, result)
    resolve_within([node[clause] for clause in ("where_clause", "group_expressions", "having", "qualify")], context)
    _resolve_modifiers(node, result, context)
    return result


def _resolve_modifiers(node: Tree, result: Relation, context: Context) -> None:
    """Rewrites a query's ORDER BY and the like, where a name means a result before it means a table's column."""
    for orders in (modifier["orders"] for modifier in node["modifiers"] if modifier.get("orders")):
        _spell_out_all(orders, result)
        for order in orders:
            _name_a_place(order["expression"], result)

    def alias_first(path: list[str]) -> Found:
        return (result.feature(path[0]), 1) if len(path) == 1 and result.has(path[0]) else context.find(path)

    resolve_within(node["modifiers"], replace(context, find=alias_first))


def _spell_out_all(orders: list[Tree], result: Relation) -> None:
    """Makes `order by all` list the columns' places, if one of them is `Json`."""
    key = orders[0]["expression"]
    is_all = len(orders) == 1 and key["class"] == "STAR" and not (key["expr"] or key["exclude_list"])
    if is_all and result.complete and any(isinstance(feature, Json) for _, feature in result.columns):
        orders[:] = [orders[0] | {"expression": tree_of("_0", place + 1)} for place in range(len(result.columns))]


def _name_a_place(key: Tree, result: Relation) -> None:
    """Makes `order by 2` name its column if that is `Json`, so that it is sorted by its values."""
    place = int(constant_of(key, "INTEGER") or 0)
    if result.complete and 0 < place <= len(result.columns) and isinstance(result.columns[place - 1][1], Json):
        rewrite(key, "name")
        key["column_names"] = [result.columns[place - 1][0]]


def _source(node: Tree, scope: _Scope) -> _From:
    if node["type"] == "JOIN":
        left = _source(node["left"], scope)
        right = _source(node["right"], replace(scope, outer=scope.context(left).find))
        both = _From(_beside(left.whole, right.whole), left.named | right.named)
        resolve_within([node["condition"]], scope.context(both))
        return _joined(left, right, node)
    relation, name = _UNKNOWN, node["alias"] or node.get("table_name", "")
    if node["type"] == "EMPTY":
        return _NO_TABLE
    if node["type"] == "BASE_TABLE" and not node["schema_name"]:
        relation = scope.tables.get(node["table_name"].lower(), _UNKNOWN)
    elif node["type"] == "SUBQUERY":
        relation = _query(node["subquery"]["node"], scope)
    elif node["type"] == "EXPRESSION_LIST":
        context = scope.context(_NO_TABLE)
        rows = [[(f"col{place}", resolve(each, context)) for place, each in enumerate(row)] for row in node["values"]]
        relation = _united(list(map(Relation, rows)), by_name=False)
    elif node["type"] == "PIVOT":
        relation = _pivot(node, scope)
    elif node["type"] == "TABLE_FUNCTION" and node["function"]["function_name"] == "unnest":
        item = resolve(node["function"], scope.context(_NO_TABLE))
        relation = (
            _UNKNOWN if item is None else Relation([("unnest", item)], node["with_ordinality"].startswith("WITHOUT"))
        )
    relation = _aliased(relation, node.get("column_name_alias", []))
    return _From(relation, {name.lower(): relation})


def _pivot(node: Tree, scope: _Scope) -> Relation:
    """Returns the columns that a PIVOT groups by. A label's values may be given by name, and name their columns."""
    source = _source(node["source"], scope)
    if node["unpivot_names"] and not node["aggregates"]:
        return _unpivot(node, source.whole)
    context = scope.context(source)
    resolve_within(node["aggregates"], context)
    for pivot in (pivot for pivot in node["pivots"] if len(pivot["pivot_expressions"]) == 1):
        feature = resolve(on := pivot["pivot_expressions"][0], context)
        if isinstance(feature, Json):
            json_values.to_text(on)
        elif len(path := on.get("column_names", [])) > 1 and path[0].lower() not in source.named:
            on["column_names"] = path[:1]  # DuckDB takes no dot here.
            for name in path[1:]:
                rewrite(on, "_0[_1]", on, name)
        if not isinstance(feature, ClassLabel):
            continue
        for entry in pivot["entries"]:
            if entry["star_expr"] and (text := constant_of(entry["star_expr"], "STRING")) is not None:
                rewrite(entry["star_expr"], "_0", class_number(feature, text))
                entry["alias"] = entry["star_expr"]["alias"] = entry["alias"] or text
    return Relation(source.whole.columns, complete=False)


def _unpivot(node: Tree, source: Relation) -> Relation:
    """Returns the columns of an UNPIVOT, if it names those that it stacks."""
    [pivot] = node["pivots"]
    paths = [(entry["star_expr"] or {}).get("column_names", []) for entry in pivot["entries"]]
    if len(node["unpivot_names"]) != 1 or any(len(path) != 1 for path in paths):
        return _UNKNOWN
    stacked = [path[0].lower() for path in paths]
    features = list(map(source.feature, stacked))
    one_label(features, "UNPIVOT")
    value = features[0] if features.count(features[0]) == len(features) else None
    kept = [column for column in source.columns if column[0] not in stacked]
    added = Relation([(pivot["unpivot_names"][0].lower(), None), (node["unpivot_names"][0].lower(), value)])
    return _beside(Relation(kept, source.complete), added)


def _refuse_text_among_encoded(features: list[Feature | None], what: str, way_out: str) -> None:
    """Raises if text meets a label's numbers or the source of `Json`, where no comparison can be rewritten."""
    encoded = next((feature for feature in features if isinstance(feature, ClassLabel | Json)), None)
    if encoded and any(isinstance(feature, Value) and is_text(feature.pa_type) for feature in features):
        raise QueryError(f"{what} would mix text with a {type(encoded).__name__} column. {way_out}.")


def _joined(left: _From, right: _From, node: Tree) -> _From:
    keys = {name.lower() for name in node["using_columns"]}
    if node["ref_type"] == "NATURAL":
        keys = {name for name, _ in left.whole.columns if right.whole.has(name) or not right.whole.complete}
    for key in keys:
        features, what = [left.whole.feature(key), right.whole.feature(key)], f"Joining on {key!r} with USING"
        one_label(features, what)
        _refuse_text_among_encoded(features, what, "Compare them with ON and =")
    if node["join_type"] in ("SEMI", "ANTI"):
        return left
    either = node["join_type"] not in ("INNER", "LEFT")
    first = [
        (name, None if either and name in keys and right.whole.feature(name) != feature else feature)
        for name, feature in left.whole.columns
    ]
    second = Relation([column for column in right.whole.columns if column[0] not in keys], right.whole.complete)
    return _From(_beside(Relation(first, left.whole.complete), second), left.named | right.named)


def _star(item: Tree, source: _From, context: Context) -> Relation:
    replaced = {entry["key"].lower(): resolve(entry["value"], context) for entry in item["replace_list"]}
    relation = source.named.get(item["relation_name"].lower(), _UNKNOWN) if item["relation_name"] else source.whole
    if item["relation_name"] and item["relation_name"].lower() not in source.named:
        relation = _fields(source.whole.feature(item["relation_name"]))
    if item["expr"] or item["qualified_exclude_list"] or item["alias"]:
        return _UNKNOWN
    excluded = {name.lower() for name in item["exclude_list"]}
    renamed = {entry["key"]["column"].lower(): entry["value"].lower() for entry in item["rename_list"]}
    kept = [(name, replaced.get(name, feature)) for name, feature in relation.columns if name not in excluded]
    return Relation([(renamed.get(name, name), feature) for name, feature in kept], relation.complete)


def _fields(struct: Feature | None) -> Relation:
    if not isinstance(struct, dict):
        return _UNKNOWN
    return Relation([(name.lower(), None if feature == NULL else feature) for name, feature in struct.items()])


def _item(item: Tree, context: Context) -> Relation:
    written = copy.deepcopy(item)
    feature, name = resolve(item, context), written["alias"] or written.get("column_names", [""])[-1]
    is_unnested = written.get("function_name") == "unnest"
    if "'STAR'" in repr(written) or (is_unnested and feature is None):
        return _UNKNOWN  # It may stand for many columns.
    if item != written or isinstance(feature, Json):
        name = item["alias"] = name or text_of(written)  # The name that DuckDB gives to what the user wrote.
    return Relation([(name.lower(), feature)])


def _beside(left: Relation, right: Relation) -> Relation:
    """Returns the columns of both relations in turn.

    A column after unknown ones gets no feature, since it may have lost its name to one of them.
    """
    later = right.columns if left.complete else [(name, None) for name, _ in right.columns]
    return Relation(left.columns + later, left.complete and right.complete)


def _aliased(relation: Relation, names: list[str]) -> Relation:
    if names and not relation.complete:
        return _UNKNOWN
    renamed = [(name.lower(), feature) for name, (_, feature) in zip(names, relation.columns, strict=False)]
    return Relation(renamed + relation.columns[len(names) :], relation.complete)


def _united(parts: list[Relation], by_name: bool) -> Relation:
    if not all(part.complete for part in parts):
        return _UNKNOWN
    if by_name:
        names = list(dict.fromkeys(name for part in parts for name, _ in part.columns))
        found = [[part.feature(name) for part in parts if part.has(name)] for name in names]
    else:
        names = [name for name, _ in parts[0].columns]
        found = [[feature for _, feature in row] for row in zip(*(part.columns for part in parts), strict=False)]
    for features in found:
        one_label((each.feature if isinstance(each, List) else each for each in features), "A union")
        _refuse_text_among_encoded(features, "A union", "Call decode_labels() on labels, or cast Json to varchar")
    agreed = [features[0] if features.count(features[0]) == len(features) else None for features in found]
    return Relation(list(zip(names, agreed, strict=False)))
