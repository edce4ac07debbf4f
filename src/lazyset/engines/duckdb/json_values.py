"""Rewriting SQL that has a `Json` value in it, which DuckDB is given as its text, so that it answers as the value."""

from lazyset.engines.duckdb.syntax import Tree
from lazyset.engines.duckdb.trees import constant_of, rewrite, tree_of
from lazyset.features import Feature, Json

_NUMBER = "try_cast(_0 as double)"
_WHOLE = f"if({_NUMBER} % 1 = 0, try_cast({_NUMBER} as hugeint), null)"
_STRING = "if(json_type(_0) = 'VARCHAR', _0 ->> '$', null)"
# Equal values have one key, however they are spelt: 1 and 1.0, or a letter and its escape.
_KEY = f"""
    case json_type(_0)
        when 'VARCHAR' then '"' || (_0 ->> '$')
        when 'DOUBLE' then coalesce({_WHOLE}::varchar, {_NUMBER}::varchar)
        else json(_0)::varchar
    end
"""


def to_member(node: Tree, value: Tree, key: Tree) -> None:
    """Makes the node an object's field, or an array's item. Items count from 1, or from -1 at the end, as in lists."""
    if (name := constant_of(key, "STRING")) is not None:
        path = tree_of("_0", "/" + name.replace("~", "~0").replace("/", "~1"))
    else:
        by_name = "'/' || replace(replace(_0::varchar, '~', '~0'), '/', '~1')"
        by_place = "if(_0::bigint > 0, '$[' || (_0::bigint - 1) || ']', if(_0::bigint < 0, '$[#' || _0 || ']', null))"
        path = tree_of(f"if(typeof(_0) = 'VARCHAR', {by_name}, {by_place})", key)
    rewrite(node, "nullif(json_extract(_0, _1)::varchar, 'null')", value, path)


def to_list(node: Tree) -> None:
    """Makes an array a list of `Json` values, and anything else null."""
    items = "list_transform(json_extract(_0, '$[*]'), lambda item: nullif(item::varchar, 'null'))"
    rewrite(node, f"if(json_type(_0) = 'ARRAY', {items}, null)", node)


def to_text(node: Tree) -> None:
    """Makes a string its text, and any other value its JSON."""
    rewrite(node, "_0 ->> '$'", node)


def to_number(node: Tree) -> None:
    rewrite(node, _NUMBER, node)


def to_length(call: Tree, value: Tree) -> None:
    lengths = "when 'ARRAY' then json_array_length(_0) when 'OBJECT' then len(json_keys(_0))"
    rewrite(call, f"(case json_type(_0) {lengths} else length({_STRING}) end)::bigint", value)


def to_json(node: Tree, feature: Feature | None) -> None:
    if not isinstance(feature, Json):
        rewrite(node, "to_json(_0)::varchar", node)


def to_key(node: Tree, feature: Feature | None) -> None:
    """Makes any value a text that is equal to another's exactly if the values are equal."""
    to_json(node, feature)
    rewrite(node, _KEY, node)


def to_ordering(comparison: Tree) -> None:
    """Makes a comparison of two `Json` values that of two numbers or of two strings. Any other pair gives null."""
    typed = [
        comparison | {side: tree_of(template, comparison[side]) for side in ("left", "right")}
        for template in (_NUMBER, _STRING)
    ]
    rewrite(comparison, "coalesce(_0, _1)", *typed)


def sort_keys(value: Tree) -> list[Tree]:
    """Returns the keys that sort numbers by their size, and then the other values by their text."""
    return [tree_of(_NUMBER, value), tree_of("_0 ->> '$'", value)]
