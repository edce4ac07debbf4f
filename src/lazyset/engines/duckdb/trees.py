"""Reading and rewriting the expressions in a syntax tree."""

import copy
from collections.abc import Iterator
from functools import cache
from typing import Any

from lazyset.engines.duckdb.session import Session
from lazyset.engines.duckdb.syntax import Parsed, Tree

Constant = str | int | None
_BEFORE, _AFTER = "SELECT ", " FROM self"


def tree_of(template: str, *parts: Tree | Constant | list[Any]) -> Tree:
    """Returns the expression in which `_0`, `_1`... stand for the parts. No part is ever read as SQL."""
    given = [_as_tree(part) for part in parts]

    def filled(node: Any) -> Any:
        if isinstance(node, list):
            return list(map(filled, node))
        if not isinstance(node, dict):
            return node
        if (name := node.get("column_names", [""])[0]).startswith("_"):
            return copy.deepcopy(given[int(name[1:])]) | {"alias": ""}
        return {key: filled(value) for key, value in node.items()}

    return filled(_parsed(template))


def rewrite(node: Tree, template: str, *parts: Tree | Constant | list[Any]) -> None:
    """Makes the node, in place, the expression that `tree_of` returns. It keeps its alias."""
    new = tree_of(template, *parts) | {"alias": node["alias"]}
    node.clear()
    node.update(new)


def text_of(expression: Tree) -> str:
    """Returns an expression as SQL, without its alias."""
    query = Parsed.of(f"{_BEFORE}1{_AFTER}", session := Session())
    assert query.root is not None
    query.root["select_list"] = [expression | {"alias": ""}]
    return query.text(session).removeprefix(_BEFORE).removesuffix(_AFTER)


def arguments_of(call: Tree) -> list[Tree]:
    return [argument["expression"] for argument in call["arguments"]]


def constant_of(node: Tree, kind: str) -> str | None:
    """Returns a literal's text, if the node is one of this kind, such as `STRING` or `INTEGER`."""
    literal = node.get("literal") or {}
    return literal.get("text", "") if literal.get("kind") == kind else None


def is_null(node: Tree) -> bool:
    return constant_of(node, "NULL_LITERAL") is not None


def expressions_in(node: Any) -> Iterator[Tree]:
    """Yields the outermost expressions within a node or a list, without the node itself."""
    for child in list(node.values() if isinstance(node, dict) else node):
        if isinstance(child, dict) and "class" in child:
            yield child
        elif isinstance(child, dict | list):
            yield from expressions_in(child)


def _as_tree(part: Tree | Constant | list[Any]) -> Tree:
    if isinstance(part, dict):
        return part
    if isinstance(part, list):
        listed = copy.deepcopy(_parsed("[0]"))
        return listed | {"arguments": [listed["arguments"][0] | {"expression": _as_tree(item)} for item in part]}
    if part is None:
        return _parsed("null")
    return _parsed("0") | {"literal": {"kind": "STRING" if isinstance(part, str) else "INTEGER", "text": str(part)}}


@cache
def _parsed(template: str) -> Tree:
    root = Parsed.of(f"select {template}", Session()).root
    assert root is not None, template
    return root["select_list"][0]
