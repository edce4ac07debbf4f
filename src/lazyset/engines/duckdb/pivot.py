"""A PIVOT that does not list its values. They are looked up first, since they decide the columns of the result."""

import re
from collections.abc import Callable
from itertools import takewhile

import duckdb

from lazyset.engines.duckdb.session import Session
from lazyset.engines.duckdb.syntax import Parsed, Tree
from lazyset.engines.duckdb.trees import constant_of, tree_of
from lazyset.errors import QueryError

MOST_VALUES = 1000

_UNLISTED = "lazyset unlisted values"
_WORD = re.compile(rb"\w+|.", re.DOTALL)
_AFTER_THE_KEYS = {"using", "group", "order", "limit", "union", "except", "intersect", ";", ")"}


def with_listed_values(query: str, values_of: Callable[[str], list[str]]) -> str:
    """Returns the query with the values of each PIVOT listed. `values_of` gives a query's column as text."""
    if (marked := with_marks(query)) == query:
        return query
    parsed = Parsed.of(marked, session := Session())
    if parsed.root is None:
        return query  # Binding it says what is wrong.
    for node in reversed([node for node in parsed.nodes() if node.get("type") == "PIVOT"]):  # The inner ones first.
        for pivot in node["pivots"]:
            first = pivot["entries"][0]
            if constant_of(first["star_expr"] or {}, "STRING") == _UNLISTED:
                values = values_of(
                    _query_for_values(parsed.root, node["source"], pivot["pivot_expressions"][0], session)
                )
                if not 0 < len(values) <= MOST_VALUES:
                    found = f"over {MOST_VALUES:,} values" if values else "no value"
                    raise QueryError(f"The PIVOT is on {found}. List those that you want: on k in ('a', 'b').")
                pivot["entries"] = [first | {"star_expr": tree_of("_0", value)} for value in values]
    return parsed.text(session)


def _query_for_values(root: Tree, source: Tree, key: Tree, session: Session) -> str:
    query = tree_of(f"(select distinct _0 as value where _0 is not null order by 1 limit {MOST_VALUES + 1})", key)
    earlier = list(takewhile(lambda cte: _UNLISTED not in repr(cte), root["cte_map"]["map"]))
    node = query["subquery"]["node"] | {"from_table": source, "cte_map": {"map": earlier}}
    node["select_list"][0]["alias"] = "value"
    return Parsed(node).text(session)


def with_marks(query: str) -> str:
    """Returns the query with a mark for the values after each key that lists none. DuckDB has no tree without it."""
    if "pivot" not in query.lower():
        return query
    text, keys = query.encode(), list[tuple[int, int]]()
    tokens = [at for at, kind in duckdb.tokenize(query) if kind != duckdb.token_type.comment]
    words = [match[0].lower().decode(errors="replace") for at in tokens if (match := _WORD.match(text, at))]
    tokens, words = [*tokens, len(text)], [*words, ";"]
    for start in (place for place, word in enumerate(words) if word in ("pivot", "pivot_wider")):
        depth, key_start, is_listed = 0, None, False
        for at, word in zip(tokens[start:], words[start:], strict=True):
            if depth == 0 and (word in _AFTER_THE_KEYS or (word == "," and key_start)):
                keys += [(key_start, at)] if key_start and not is_listed else []
                key_start, is_listed = at + len(word), False
                if word != ",":
                    break
            elif depth == 0:
                key_start, is_listed = at + len(word) if word == "on" else key_start, is_listed or word == "in"
            depth += (word in "([{") - (word in ")]}")
    for first, stop in sorted(keys, reverse=True):
        text = b"%b (%b\n) in ('%b') %b" % (text[:first], text[first:stop], _UNLISTED.encode(), text[stop:])
    return text.decode()
