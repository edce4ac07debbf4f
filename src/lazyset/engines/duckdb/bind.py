"""Checking SQL against a schema without reading a row, and finding out what it needs."""

import copy
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache
from typing import Any, NamedTuple

import duckdb

from lazyset.engines.duckdb.compiler import ROW, Fragment, evaluated
from lazyset.engines.duckdb.functions import Function
from lazyset.engines.duckdb.lineage import resolve_query
from lazyset.engines.duckdb.pivot import with_marks
from lazyset.engines.duckdb.session import Session
from lazyset.engines.duckdb.syntax import Parsed, quote, require_unambiguous
from lazyset.engines.duckdb.trees import text_of
from lazyset.errors import QueryError
from lazyset.features import Feature, Features, Json, List, Value
from lazyset.features.schema import pick
from lazyset.features.types import feature_of
from lazyset.plan.identity import identity_of
from lazyset.plan.steps import Expression

_CLOCKS = {"ago", "now", "today", "current_date", "current_time", "current_timestamp", "localtime", "localtimestamp"}
_EXACT_TYPES = frozenset(
    "BIGINT BLOB BOOLEAN DATE DOUBLE FLOAT INTEGER SMALLINT TIMESTAMP TINYINT UBIGINT UINTEGER USMALLINT UTINYINT "
    "VARCHAR".split()
)
_MERGED_BY = {"count": "sum", "count_star": "sum", "sum": "sum", "min": "min", "max": "max"}
# Asking DuckDB which functions are volatile takes longer than most filters do.
_KNOWN_TO_BE_STABLE = frozenset(
    "abs ceil concat contains ends_with floor greatest least left len length list_contains lower ltrim regexp_extract "
    "regexp_matches regexp_replace replace right round rtrim starts_with string_split strlen substr substring trim "
    "upper any_value avg count count_star first last list max mean median min string_agg sum".split()
)


class BoundQuery(NamedTuple):
    query: str
    """The SQL to run, in which labels and `Json` have been given their meaning."""
    outputs: Features
    reads: dict[str, list[str]]
    """The columns that it needs from each table."""
    needs_order: bool


def bind(native: str, name: str | None, features: Features, *, predicate: bool = False) -> Expression:
    session = Session()
    with session.translated_errors(features):
        parsed, text, alias = _parse_expression(native, session, "row")
        if not (name or alias or predicate):
            raise QueryError(f"{native!r} needs a column name: write with_columns(name={native!r}).")
        reads = parsed.reads(list(features))
        require_unambiguous(pick(features, reads))
        resolved, passed = _resolved(parsed, text, pick(features, reads))
        expression = Expression(
            "DuckDB",
            resolved,
            text if predicate else f"{text} as {name or alias}",
            identity_of(resolved, name or alias),
            pick(features, reads),
            Features(),
            row_wise=not parsed.has("WINDOW", "SUBQUERY"),
            repeatable=_is_repeatable(parsed),
        )
        empty = Fragment(f"from {session.register(pick(features, reads), list)}")
        try:
            relation = session.cursor.sql(evaluated(empty, reads, [expression], carry=False))
        except duckdb.BinderException as error:
            if "GROUP BY" not in str(error):
                raise
            raise QueryError(f"{native!r} aggregates rows. Add `over ()` to the aggregate, or use sql().") from None
        feature = result_features(relation)[0]
        is_exact = _is_exact(relation.types[0]) and not parsed.has("COLLATE")
    if predicate and isinstance(passed, Json):
        return bind(f"(\n{text}\n) = true", name, features, predicate=True)
    if predicate and feature != Value("bool"):
        raise QueryError(f"A filter needs a true-or-false expression, but {native!r} gives {feature}.")
    return replace(expression, outputs=Features({name or alias: _restored(feature, passed)}), has_exact_type=is_exact)


def bind_aggregate(native: str, name: str | None, features: Features) -> Expression:
    session = Session()
    with session.translated_errors(features):
        parsed, text, alias = _parse_expression(native, session, "group", "WINDOW")
        if not (name := name or alias):
            raise QueryError(f"{native!r} needs a column name: write agg(name={native!r}).")
        inputs = pick(features, parsed.reads(list(features)))
        require_unambiguous(inputs)
        resolved, passed = _resolved(parsed, text, inputs)
        rows = Fragment(f"from {session.register(inputs, list)}").named(list(inputs), with_row=True)
        relation = session.cursor.sql(f"with self as ({rows}) select (\n{resolved}\n) from self group by {ROW}")
        [found] = result_features(relation)
    outputs, identity = Features({name: _restored(found, passed)}), identity_of(resolved, name)
    bound = Expression(
        "DuckDB", resolved, f"{text} as {name}", identity, inputs, outputs, False, _is_repeatable(parsed)
    )
    return replace(bound, merging=_merging(parsed, name, outputs[name]))


def _merging(parsed: Parsed, name: str, result: Feature) -> str | None:
    """Returns the aggregate that exactly combines this one's partial results, or None if there is none."""
    assert parsed.root is not None
    call = parsed.root["select_list"][0]
    function = _MERGED_BY.get(call.get("function_name", "").lower())
    if not (function and isinstance(result, Value)) or call.get("distinct") or parsed.has("COLLATE", "SUBQUERY"):
        return None
    # The order in which floats are added changes their sum.
    return None if function == "sum" and "int" not in result.dtype else f"{function}({quote(name)})"


def _resolved(parsed: Parsed, text: str, inputs: Features) -> tuple[str, Feature | None]:
    """Returns an expression as it is to run, and its feature if it passes one on."""
    root = copy.deepcopy(parsed.root)
    assert root is not None and parsed.root is not None
    passed = next((feature for _, feature in resolve_query(root, {"self": inputs}).columns), None)
    return text if root == parsed.root else text_of(root["select_list"][0]), passed


def _is_exact(sql_type: Any) -> bool:
    """Tells whether values of this type come back from Arrow as the same type. An ENUM or JSON, for one, does not."""
    if sql_type.id in ("list", "struct"):
        return all(_is_exact(member) for _, member in sql_type.children)
    return str(sql_type) in _EXACT_TYPES


def _parse_expression(native: str, session: Session, unit: str, *refused: str) -> tuple[Parsed, str, str]:
    """Returns an expression's tree, its text without an alias, and the alias.

    It must give one value for each `unit`.
    """
    expression = duckdb.SQLExpression(native)  # Refuses anything but one expression.
    parsed = Parsed.of(f"select {native}\nfrom self", session)
    if parsed.root is None or parsed.has("STAR", "POSITIONAL_REFERENCE", *refused) or "unnest" in parsed.functions():
        raise QueryError(f"{native!r} must name its columns and give one value for each {unit}. Else use sql().")
    alias = parsed.root["select_list"][0]["alias"]
    return parsed, str(expression.alias("")) if alias else native, alias


def tables_in(query: str) -> set[str] | None:
    """Returns the lower-case names that a query may read rows from. None stands for any."""
    session = Session()
    with session.translated_errors():
        return Parsed.of(with_marks(query), session).tables()


def parameters_in(query: str) -> set[str]:
    """Returns the lower-case names or the numbers of a query's parameters."""
    nodes = Parsed.of(query, Session()).nodes()
    return {node["identifier"].lower() for node in nodes if node.get("class") == "PARAMETER"}


def unknown_functions_in(query: str) -> set[str]:
    """Returns the lower-case names of the functions that a query calls, and that are not DuckDB's."""
    called = re.findall(r"(\w+)\s*\(", query)
    return set(map(str.lower, called)) - _function_names()


@cache
def _function_names() -> frozenset[str]:
    query = "select distinct function_name from duckdb_functions() where internal"
    return frozenset(name for (name,) in Session().cursor.sql(query).fetchall())


def bind_query(
    query: str,
    params: Any,
    tables: Mapping[str, Features],
    known: Sequence[str] = (),
    functions: Sequence[Function] = (),
) -> BoundQuery:
    """Returns what a query gives and reads. `known` names the tables that were on offer, for an error."""
    session = Session()
    with session.translated_errors([name for features in tables.values() for name in features]):
        statements = session.cursor.extract_statements(query)
        if len(statements) != 1 or statements[0].type != duckdb.StatementType.SELECT:
            if "pivot" in query.lower() and statements and statements[0].type.name in ("MULTI", "CREATE"):
                raise QueryError("A PIVOT must list its values, so that its columns are known: on k in ('a', 'b').")
            raise QueryError("sql() takes one SELECT query. To run other statements, use to_duckdb().")
        parsed = Parsed.of(query, session)
        reads = {table: pick(features, parsed.reads(list(features))) for table, features in tables.items()}
        for table, columns in reads.items():
            require_unambiguous(columns)
            create_view(session, table, Fragment(f"from {session.register(columns, list)}").named(list(columns)))
        for function in functions:
            function.register(session)
        root = copy.deepcopy(parsed.root)
        texts = {each.name.lower(): [kind == "varchar" for kind in each.parameters] for each in functions}
        results = resolve_query(root, reads, params, texts)
        query = query if root == parsed.root else Parsed(root).text(session)
        try:
            relation = session.cursor.sql(query, params=params)
        except duckdb.CatalogException as error:
            if "Table with name" not in str(error):
                raise
            raise QueryError(
                f"{str(error).partition('!')[0].split(': ', 1)[-1]}. The tables are {list(known)}."
            ) from None
        names, found = relation.columns, result_features(relation)
    if repeated := [name for name in names if names.count(name) > 1]:
        raise QueryError(f"The query returns more than one column named {repeated[0]!r}. Give each an alias.")
    lowered = [name.lower() for name in names]
    if results.complete and len(results.columns) == len(names):
        passed = [feature for _, feature in results.columns]
    else:
        passed = [results.feature(name) if lowered.count(name) == 1 else None for name in lowered]
    outputs = Features(zip(names, map(_restored, found, passed), strict=True))
    columns_read = {table: list(columns) for table, columns in reads.items()}
    return BoundQuery(query, outputs, columns_read, not parsed.ignores_row_order)


def _restored(found: Feature, passed: Feature | None) -> Feature:
    """Returns the feature of the column that was passed through, unless a join or a union has widened it."""
    if passed is None or passed == found:
        return found if passed is None else passed
    session = Session()
    alone = session.cursor.sql(f"select c0 from {session.register(Features(value=passed), list)}")
    return passed if result_features(alone) == [found] else found


def create_view(session: Session, name: str, query: str) -> None:
    session.cursor.sql(f"create temp view {quote(name)} as {query}")


def result_features(relation: duckdb.DuckDBPyRelation) -> list[Feature]:
    arrow_types = relation.limit(0).to_arrow_table().schema.types
    return [_feature(sql_type, feature_of(arrow)) for sql_type, arrow in zip(relation.types, arrow_types, strict=True)]


def _feature(sql_type: Any, exported: Feature) -> Feature:
    """Returns the feature for a DuckDB type, given the one that DuckDB exports it as.

    For example, a sum of integers is a HUGEINT, which Arrow would be given as a decimal.
    """
    if sql_type.id == "hugeint":
        return Value("int64")
    if sql_type.id == "interval":
        return Value("duration[us]")
    if sql_type.id == "list" and isinstance(exported, List):
        return List(_feature(sql_type.children[0][1], exported.feature))
    if sql_type.id == "struct" and isinstance(exported, dict):
        return {
            name: _feature(kind, exported[name]) for name, (_, kind) in zip(exported, sql_type.children, strict=True)
        }
    return exported


def _is_repeatable(parsed: Parsed) -> bool:
    """Tells whether an expression always gives the same values for the same rows."""
    if parsed.has("SUBQUERY"):  # It may read a file, or take a sample.
        return False
    bare_names = {name.lower() for node in parsed.nodes() for name in node.get("column_names", ())}
    functions = {name for name in parsed.functions() if name.isidentifier()}
    if (functions | bare_names) & _CLOCKS or any(name.endswith(("timestamp", "localtime")) for name in functions):
        return False
    return functions <= _KNOWN_TO_BE_STABLE or functions.isdisjoint(_volatile_functions())


@cache
def _volatile_functions() -> frozenset[str]:
    query = "select function_name from duckdb_functions() where stability = 'VOLATILE'"
    return frozenset(name for (name,) in Session().cursor.sql(query).fetchall())
