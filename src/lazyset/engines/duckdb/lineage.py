"""Which results of a query are plainly values of its inputs, so that they keep features such as `ClassLabel`.

Where the syntax tree leaves any doubt, a result has no feature here, and gets DuckDB's type.
"""

from collections.abc import Mapping
from typing import NamedTuple

from lazyset.engines.duckdb.syntax import Tree
from lazyset.features import Feature, Features, List

_CHOOSING = {"any_value", "arbitrary", "first", "last", "min", "max", "mode", "arg_min", "arg_max", "min_by", "max_by"}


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


Scope = Mapping[str, Relation]

_UNKNOWN = Relation([], complete=False)


def results_of(root: Tree | None, tables: Mapping[str, Features]) -> Relation:
    scope = {
        table.lower(): Relation([(n.lower(), f) for n, f in features.items()]) for table, features in tables.items()
    }
    return _UNKNOWN if root is None else _query(root, scope)


def _query(node: Tree, scope: Scope) -> Relation:
    for cte in node["cte_map"]["map"]:
        scope = {
            **scope,
            cte["key"].lower(): _aliased(_query(cte["value"]["query_node"], scope), cte["value"]["aliases"]),
        }
    if node["type"] == "SET_OPERATION_NODE":
        return _united([_query(child, scope) for child in node["children"]], node["setop_type"] == "UNION_BY_NAME")
    if node["type"] != "SELECT_NODE":
        return _UNKNOWN
    source, result = _source(node["from_table"], scope), Relation([])
    for item in node["select_list"]:
        result = _beside(result, _star(item, source) if item["class"] == "STAR" else _item(item, source))
    return result


def _source(node: Tree, scope: Scope) -> _From:
    if node["type"] == "JOIN":
        return _joined(_source(node["left"], scope), _source(node["right"], scope), node)
    relation, name = _UNKNOWN, node["alias"] or node.get("table_name", "")
    if node["type"] == "BASE_TABLE" and not node["schema_name"]:
        relation = scope.get(node["table_name"].lower(), _UNKNOWN)
    elif node["type"] == "SUBQUERY":
        relation = _query(node["subquery"]["node"], scope)
    relation = _aliased(relation, node.get("column_name_alias", []))
    return _From(relation, {name.lower(): relation})


def _joined(left: _From, right: _From, node: Tree) -> _From:
    if node["join_type"] in ("SEMI", "ANTI"):
        return left
    keys = {name.lower() for name in node["using_columns"]}
    if node["ref_type"] == "NATURAL":
        keys = {name for name, _ in left.whole.columns if right.whole.has(name) or not right.whole.complete}
    either = node["join_type"] not in ("INNER", "LEFT")
    first = [
        (name, None if either and name in keys and right.whole.feature(name) != feature else feature)
        for name, feature in left.whole.columns
    ]
    second = Relation([column for column in right.whole.columns if column[0] not in keys], right.whole.complete)
    return _From(_beside(Relation(first, left.whole.complete), second), left.named | right.named)


def _star(item: Tree, source: _From) -> Relation:
    relation = source.named.get(item["relation_name"].lower(), _UNKNOWN) if item["relation_name"] else source.whole
    if item["columns"] or item["expr"] or item["qualified_exclude_list"]:
        return _UNKNOWN
    excluded = {name.lower() for name in item["exclude_list"]}
    replaced = {entry["key"].lower() for entry in item["replace_list"]}
    renamed = {entry["key"]["column"].lower(): entry["value"].lower() for entry in item["rename_list"]}
    kept = [(name, None if name in replaced else feature) for name, feature in relation.columns if name not in excluded]
    return Relation([(renamed.get(name, name), feature) for name, feature in kept], relation.complete)


def _item(item: Tree, source: _From) -> Relation:
    if "'STAR'" in repr(item) or (item.get("function_name") == "unnest" and len(item["arguments"]) > 1):
        return _UNKNOWN  # It may stand for many columns.
    feature = _expression(item, source)
    if item.get("function_name") == "unnest" and feature is None:
        return _UNKNOWN
    return Relation([((item["alias"] or item.get("column_names", [""])[-1]).lower(), feature)])


def _expression(item: Tree, source: _From) -> Feature | None:
    if item["class"] == "COLUMN_REF":
        return _reference([name.lower() for name in item["column_names"]], source)
    if item["class"] != "FUNCTION" or not item["arguments"]:
        return None
    function, inner = item["function_name"].lower(), _expression(item["arguments"][0]["expression"], source)
    if function in _CHOOSING and len(item["arguments"]) == 1 + ("_m" in function or "_by" in function):
        return inner
    if function in ("list", "array_agg") and inner is not None:
        return List(inner)
    return inner.feature if function == "unnest" and isinstance(inner, List) else None


def _reference(path: list[str], source: _From) -> Feature | None:
    if len(path) > 1 and path[0] in source.named:
        feature, fields = source.named[path[0]].feature(path[1]), path[2:]
    else:
        feature, fields = source.whole.feature(path[0]), path[1:]
    for field in fields:
        members = (
            [member for name, member in feature.items() if name.lower() == field] if isinstance(feature, dict) else []
        )
        feature = members[0] if len(members) == 1 else None
    return feature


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
    agreed = [features[0] if features.count(features[0]) == len(features) else None for features in found]
    return Relation(list(zip(names, agreed, strict=False)))
