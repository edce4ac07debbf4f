"""Writing names and values into SQL, and reading a user's SQL with DuckDB's own parser."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from lazyset.engines.duckdb.session import Session
from lazyset.errors import ColumnError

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
        return cls(None if tree["error"] else tree["statements"][0]["node"])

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
        """The columns that the query may read. It errs towards all of them."""
        named: set[str] = set()
        tables: set[str] = set()
        bare: set[str] = set()
        for node in self.nodes():
            named.update(name.lower() for name in (*node.get("column_names", ()), *node.get("using_columns", ())))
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

    def passed_through(self, table: str, columns: Sequence[str]) -> dict[str, str]:
        """Each result column that is plainly a column of `table`, by lower-case name, with that column."""
        root = self.root or {}
        source = root.get("from_table", {})
        if source.get("table_name", "").lower() != table.lower() or source["column_name_alias"]:
            return {}
        if root["cte_map"]["map"]:
            return {}
        by_key = {name.lower(): name for name in columns}
        qualifiers: tuple[list[str], ...] = ([], [table.lower()], [source["alias"].lower()])
        passed: dict[str, str] = {}
        computed: set[str] = set()
        for item in root["select_list"]:
            *qualifier, last = [name.lower() for name in item.get("column_names", [""])]
            if item["class"] == "COLUMN_REF" and last in by_key and qualifier in qualifiers:
                passed[item["alias"].lower() or last] = by_key[last]
            elif item["class"] == "STAR" and not (item["columns"] or item["expr"] or item["rename_list"]):
                passed.update(by_key)
                computed.update(entry["key"].lower() for entry in item["replace_list"])
            else:
                computed.add(item["alias"].lower() or last)
        return {key: name for key, name in passed.items() if key not in computed}


_READ_EVERYTHING = ("STAR", "POSITIONAL_REFERENCE", "PIVOT", "SHOW_REF", "TABLE_FUNCTION")


def require_unambiguous(columns: Sequence[str]) -> None:
    seen: dict[str, str] = {}
    for name in columns:
        if seen.setdefault(name.lower(), name) != name:
            raise ColumnError(
                f"SQL ignores case, so it cannot tell the columns {seen[name.lower()]!r} and {name!r} apart. "
                "Rename one with rename_column."
            )
