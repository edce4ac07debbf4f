"""Writing names and values into SQL, and reading a user's SQL with DuckDB's own parser."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import duckdb

from lazyset.engines.duckdb.session import Session
from lazyset.errors import ColumnError
from lazyset.features import Feature, List

Tree = dict[str, Any]


def quote(name: str) -> str:
    if not name or "\0" in name:
        raise ColumnError(f"SQL has no way to name the column {name!r}. Rename it with rename_column.")
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


@dataclass(frozen=True)
class Parsed:
    """A query's syntax tree. Without one (DuckDB cannot serialise every statement), it may read anything."""

    root: Tree | None

    @classmethod
    def of(cls, query: str, session: Session) -> "Parsed":
        tree = json.loads(session.cursor.sql(f"select json_serialize_sql({literal(query)})").fetchall()[0][0])
        return cls(None if tree["error"] or not tree["statements"] else tree["statements"][0]["node"])

    def text(self, session: Session) -> str:
        tree = {"error": False, "statements": [{"node": self.root, "named_param_map": []}]}
        return session.cursor.sql(f"select json_deserialize_sql({literal(json.dumps(tree))})").fetchall()[0][0]

    def nodes(self) -> Iterator[Tree]:
        pending: list[Any] = [self.root]
        while pending:
            item = pending.pop()
            if isinstance(item, dict):
                yield item
                pending.extend(item.values())
            elif isinstance(item, list):
                pending.extend(item)

    def has(self, *classes: str) -> bool:
        return any(node.get("class") in classes for node in self.nodes())

    def functions(self) -> set[str]:
        return {node["function_name"].lower() for node in self.nodes() if "function_name" in node}

    def reads(self, columns: Sequence[str]) -> list[str]:
        """Returns the columns that the query may read. It errs towards all of them."""
        named: set[str] = set()
        tables: set[str] = set()
        bare: set[str] = set()
        for node in self.nodes():
            named.update(name.lower() for name in (*node.get("column_names", ()), *node.get("using_columns", ())))
            if node.get("class") == "FUNCTION":  # In `text.upper()`, the column is parsed as the function's schema.
                named.update(name.lower() for name in node["qualified_name"]["path"][:-1])
            bare.update(name.lower() for name in node.get("column_names", ())[-1:])
            if node.get("type") == "BASE_TABLE":
                tables.update((node["table_name"].lower(), node["alias"].lower()))
            renames = node.get("column_name_alias") and node.get("type") == "BASE_TABLE"
            if renames or node.get("ref_type") == "NATURAL" or node.get("type") in _READ_EVERYTHING:
                return list(columns)
        whole_rows = (bare & tables) - {name.lower() for name in columns}
        if self.root is None or whole_rows:
            return list(columns)
        return [name for name in columns if name.lower() in named]

    def tables(self) -> set[str] | None:
        """Returns the lower-case names that the query may read rows from. None stands for any."""
        if self.root is None or self.functions() & {"query", "query_table"}:
            return None
        return {node["table_name"].lower() for node in self.nodes() if node.get("table_name")}

    @property
    def ignores_row_order(self) -> bool:
        """Whether it is one plain aggregate, so that its input need not be put in order."""
        selects = [node for node in self.nodes() if node.get("type") == "SELECT_NODE"]
        if selects != [self.root] or self.has("WINDOW") or any(map(_FOLLOWS_ORDER.search, self.functions())):
            return False
        grouped = selects[0]["group_expressions"] or selects[0]["aggregate_handling"] == "FORCE_AGGREGATES"
        return bool(grouped or self.functions() & {"count", "count_star", "sum", "avg"})


_FOLLOWS_ORDER = re.compile(
    "list|_agg|agg$|concat|first|last|any_value|arbitrary|arg_?m|_by$|mode|group_|top_k|reservoir"
)
_READ_EVERYTHING = ("STAR", "POSITIONAL_REFERENCE", "PIVOT", "SHOW_REF", "TABLE_FUNCTION")


def require_unambiguous(columns: Mapping[str, Feature], within: str = "") -> None:
    seen: dict[str, str] = {}
    for name, feature in columns.items():
        if (other := seen.setdefault(name.lower(), name)) != name:
            what, way_out = (
                ("fields", "Flatten it, or change it with map")
                if within
                else ("columns", "Rename one with rename_column")
            )
            where = f" of column {within!r}" if within else ""
            raise ColumnError(
                f"SQL ignores case, so it cannot tell the {what} {other!r} and {name!r}{where} apart. {way_out}."
            )
        while isinstance(feature, List):
            feature = feature.feature
        if isinstance(feature, dict):
            require_unambiguous(feature, within or name)


def without_terminator(query: str) -> str:
    """Returns the query without its final semicolons. DuckDB cannot wrap a query that has a comment after one."""
    if ";" not in query:
        return query
    text = query.encode()
    tokens = [at for at, kind in duckdb.tokenize(query) if kind != duckdb.token_type.comment]
    while tokens and text[tokens[-1] : tokens[-1] + 1] == b";":
        text = text[: tokens.pop()]
    return text.decode()
