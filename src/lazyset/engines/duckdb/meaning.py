"""The feature of each expression in SQL, which is rewritten on the way wherever labels or `Json` need that.

Where the syntax tree leaves any doubt, an expression has no feature here, and gets DuckDB's type.
"""

from collections.abc import Callable, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import Any

from lazyset.engines.duckdb import json_values, labels
from lazyset.engines.duckdb.syntax import Tree
from lazyset.engines.duckdb.trees import arguments_of, constant_of, expressions_in, rewrite, tree_of
from lazyset.engines.labels import one_label
from lazyset.features import ClassLabel, Feature, Json, List, Value
from lazyset.features.types import NULL, leaves

Found = tuple[Feature | None, int]
"""A column's feature, and how many of a reference's names lead to that column."""

_EQUALITIES = {"COMPARE_EQUAL", "COMPARE_NOTEQUAL", "COMPARE_DISTINCT_FROM", "COMPARE_NOT_DISTINCT_FROM"}
_CHOOSING = {"any_value", "arbitrary", "first", "last", "min", "max", "mode", "first_value", "last_value"}
_CHOOSING_BY = {"arg_min", "arg_max", "min_by", "max_by"}
_SHIFTING = {"lag", "lead"}
_ELEMENTS = {"struct_extract", "list_extract", "list_element", "array_extract"}
_MEMBERSHIP = {"contains", "list_contains", "list_has", "array_contains", "array_has", "list_position", "list_indexof"}
_OVERLAP = {"list_has_any", "list_has_all", "array_has_any", "array_has_all", "list_intersect", "&&", "@>", "<@"}
_MAPPING = {"list_transform", "list_apply", "array_transform", "array_apply", "apply"}
_REORDERING = {"list_filter", "array_filter", "filter", "list_distinct", "list_reverse", "list_sort", "list_slice"}
_CHOOSING_AN_ITEM = {"list_any_value", "list_first", "list_last", "list_max", "list_min", "list_mode"}
_JOINING_LISTS = {"list_concat", "list_cat", "array_concat", "array_cat"}
_LENGTHS = {"len", "length", "array_length", "char_length", "character_length"}
_ON_NUMBERS = set(
    "+ - * / // % ** ^ abs avg ceil exp floor ln log mean median quantile quantile_cont quantile_disc pow power round "
    "sqrt stddev stddev_pop stddev_samp sum var_pop var_samp variance".split()
)
_ON_TEXT = set(
    "~~ !~~ ~~* !~~* ~~~ ^@ ends_with instr lcase left lower ltrim position prefix replace reverse right rtrim split "
    "split_part starts_with str_split string_split strlen strpos substr substring suffix trim ucase upper".split()
)
_TEXTS_BEFORE_NUMBERS = {"left": 1, "right": 1, "substr": 1, "substring": 1, "split_part": 2}
_JOINING_TEXT = {"||", "concat", "concat_ws", "format", "group_concat", "listagg", "string_agg"}
"""These take numbers too, so a label stays one."""


@dataclass(frozen=True)
class Context:
    """What the names in an expression mean."""

    find: Callable[[list[str]], Found]
    subquery: Callable[[Tree], Feature | None]
    """Rewrites a query within the expression, and gives the feature of its first column."""
    params: Mapping[str, Any]
    text_parameters: Mapping[str, Sequence[bool]]
    """For each Python function, whether each of its parameters is a `str`."""
    numeral_names: Set[str]
    """The names of classes, in any table, that read as another class's number."""
    variables: Mapping[str, Feature | None] = field(default_factory=dict)
    """The parameters of the lambdas around the expression."""


def resolve(node: Tree, context: Context) -> Feature | None:
    """Returns an expression's feature, after rewriting it in place."""
    if node["class"] == "FUNCTION":
        _unchain(node, context)
    match node["class"], node["type"]:
        case "COLUMN_REF", _:
            return _reference(node, context)
        case "CONSTANT", _ if constant_of(node, "STRING") is not None:
            return Value("string")
        case "COMPARISON", kind:
            _compare(node, [node["left"], node["right"]], context, is_equality=kind in _EQUALITIES)
        case "BETWEEN", _:
            _between(node, context)
        case "OPERATOR", "COMPARE_IN" | "COMPARE_NOT_IN":
            _compare(node, node["children"], context, is_equality=True)
        case "OPERATOR", "OPERATOR_COALESCE":
            return _one_of(node["children"], context, "coalesce")
        case "OPERATOR", "OPERATOR_TRY":
            return resolve(node["children"][0], context)
        case "OPERATOR", "STRUCT_EXTRACT" | "ARRAY_EXTRACT":
            return _element(node, node["children"], context)
        case "OPERATOR", "ARRAY_SLICE":
            sliced = resolve(node["children"][0], context)
            resolve_within(node["children"][1:], context)
            return _resized(_as_list(node["children"][0], sliced))
        case "CASE", _:
            for check in node["case_checks"]:
                resolve(check["when_expr"], context)
            return _one_of([*(each["then_expr"] for each in node["case_checks"]), node["else_expr"]], context, "case")
        case "CAST", _:
            if isinstance(resolve(node["child"], context), Json) and not _casts_to_json(node):
                json_values.to_text(node["child"])
        case "SUBQUERY", _:
            return _subquery(node, context)
        case ("FUNCTION" | "WINDOW", _) if node.get("arguments"):
            return _call(node, context)
        case _:
            resolve_within(node, context)
    return None


def resolve_within(node: Any, context: Context) -> None:
    """Rewrites the expressions within a node or a list. An order by `Json` becomes one by its values."""
    parts = node if isinstance(node, dict) else {"items": node}
    for key, part in parts.items():
        if key == "orders":
            part[:] = [each for order in part for each in _orders(order, context)]
        elif isinstance(part, dict) and "class" in part:
            resolve(part, context)
        elif isinstance(part, dict):
            resolve_within(part, context)
        elif isinstance(part, list):
            for item in part:
                resolve_within({"item": item}, context)


def _unchain(call: Tree, context: Context) -> None:
    """Makes `label.upper()` the call `upper(label)`, if the column has a label or `Json` in it."""
    *names, function = call["qualified_name"]["path"]
    if not names or names[0].lower() in ("main", "system", "pg_catalog"):
        return
    column = tree_of("name") | {"column_names": names}
    feature = _reference(dict(column), context)
    if feature is not None and any(isinstance(leaf, ClassLabel | Json) for leaf in leaves(feature)):
        call.update(schema="", catalog="", qualified_name={"path": [function]})
        call["arguments"] = [{"name": "", "expression": column}, *call["arguments"]]


def _orders(order: Tree, context: Context) -> list[Tree]:
    if not isinstance(resolve(order["expression"], context), Json):
        return [order]
    return [order | {"expression": key} for key in json_values.sort_keys(order["expression"])]


def _reference(node: Tree, context: Context) -> Feature | None:
    names = node["column_names"]
    path = [name.lower() for name in names]
    feature, used = (context.variables[path[0]], 1) if path[0] in context.variables else context.find(path)
    while used < len(path) and not isinstance(feature, Json):
        feature, used = _field(feature, path[used]), used + 1
    if used < len(path):
        node["column_names"] = names[:used]
        for name in names[used:]:
            json_values.to_member(node, node, tree_of("_0", name))
    return feature


def _field(struct: Feature | None, name: str) -> Feature | None:
    found = [each for key, each in struct.items() if key.lower() == name.lower()] if isinstance(struct, dict) else []
    return found[0] if len(found) == 1 and found[0] != NULL else None  # A struct built in SQL has NULL for unknown.


def _element(node: Tree, parts: list[Tree], context: Context) -> Feature | None:
    whole = resolve(parts[0], context)
    resolve_within(parts[1:], context)
    if isinstance(whole, Json):
        json_values.to_member(node, parts[0], parts[1])
        return whole
    return whole.feature if isinstance(whole, List) else _field(whole, constant_of(parts[1], "STRING") or "")


def _compare(node: Tree, sides: list[Tree], context: Context, *, is_equality: bool) -> None:
    if is_equality and all(side.get("function_name") == "row" for side in sides):
        rows = list(map(arguments_of, sides))
        if len(set(map(len, rows))) == 1:
            for members in zip(*rows, strict=True):
                _compare(node, list(members), context, is_equality=True)
            return
    features = [resolve(side, context) for side in sides]
    if not any(isinstance(feature, ClassLabel | Json) for feature in features):
        unknown = [side for side, feature in zip(sides, features, strict=True) if feature is None]
        labels.refuse_if_ambiguous(unknown, sides, context.numeral_names)
    if is_equality:
        _equate(sides, features, context)
    elif label := one_label(features, "A comparison by order"):
        for side, feature in zip(sides, features, strict=True):
            labels.to_number(side, feature, label, context.params)
    elif any(isinstance(feature, Json) for feature in features):
        for side, feature in zip(sides, features, strict=True):
            json_values.to_json(side, feature)
        json_values.to_ordering(node)


def _equate(sides: list[Tree], features: list[Feature | None], context: Context) -> None:
    """Rewrites values so that they are equal exactly if what they stand for is."""
    label = next((feature for feature in features if isinstance(feature, ClassLabel)), None)
    has_json = any(isinstance(feature, Json) for feature in features)
    listed = next(filter(None, (one_label([_item(feature)], "") for feature in features)), None)
    for side, feature in zip(sides, features, strict=True):
        if label:
            labels.to_number(side, feature, label, context.params)
        elif has_json:
            json_values.to_key(side, feature)
        elif listed:
            one_label([listed, _item(feature)], "A comparison of lists")
            labels.write_out(side, listed, context.params)


def _between(node: Tree, context: Context) -> None:
    spelt_out = tree_of("_0 >= _1 and _0 <= _2", node["input"], node["lower"], node["upper"])
    before = repr(spelt_out)
    resolve(spelt_out, context)
    if repr(spelt_out) != before:
        rewrite(node, "_0", spelt_out)


def _one_of(choices: list[Tree], context: Context, what: str) -> Feature | None:
    """Returns the feature of a value that is one of these."""
    return _chosen(choices, [resolve(choice, context) for choice in choices], context, what)


def _chosen(choices: list[Tree], features: list[Feature | None], context: Context, what: str) -> Feature | None:
    pairs = list(zip(choices, features, strict=True))
    if label := one_label(features, what):
        fits = [feature == label or labels.write_out(choice, label, context.params) for choice, feature in pairs]
        return label if all(fits) else None
    if json := next((feature for feature in features if isinstance(feature, Json)), None):
        for choice, feature in pairs:
            json_values.to_json(choice, feature)
        return json
    one_label(map(_item, features), what)
    given = [feature for choice, feature in pairs if constant_of(choice, "NULL_LITERAL") is None]
    return given[0] if given and given.count(given[0]) == len(given) else None


def _subquery(node: Tree, context: Context) -> Feature | None:
    inner = context.subquery(node["subquery"]["node"])
    if node["subquery_type"] != "ANY":
        return inner if node["subquery_type"] == "SCALAR" else None
    sides = [node["child"], tree_of("value")]
    features = [resolve(node["child"], context), inner]
    if node["comparison_type"] not in _EQUALITIES:
        one_label(features, "A comparison by order")
    _equate(sides, features, context)
    if sides[1] != tree_of("value"):
        wrapped = tree_of("(select _0 from (select 1) t(value))", sides[1])["subquery"]
        wrapped["node"]["from_table"]["subquery"], node["subquery"] = node["subquery"], wrapped
    return None


def _call(node: Tree, context: Context) -> Feature | None:
    name, arguments = node["function_name"].lower(), arguments_of(node)
    resolve_within({key: value for key, value in node.items() if key != "arguments"}, context)
    if name in _ELEMENTS and len(arguments) == 2:
        return _element(node, arguments, context)
    if name == "if":
        resolve(arguments[0], context)
        return _one_of(arguments[1:], context, name)
    if name in _SHIFTING:
        resolve_within(arguments[1:2], context)
        return _one_of(arguments[::2], context, name)
    if len(arguments) == 2 and arguments[1]["class"] == "LAMBDA" and name in _MAPPING | _REORDERING:
        return _with_lambda(name, arguments, context)
    features = [resolve(argument, context) for argument in arguments]
    if name in context.text_parameters:
        for argument, feature, is_str in zip(arguments, features, context.text_parameters[name], strict=False):
            (_give_text if is_str else _give_scalar)(argument, feature)
        return None
    if name in _MEMBERSHIP | _OVERLAP and len(arguments) == 2:
        _look_among(name, arguments, features, context)
    elif name in _LENGTHS and isinstance(features[0], Json):
        json_values.to_length(node, arguments[0])
        return None
    elif name == "nullif" and len(arguments) == 2:
        return _unless_equal(node, arguments, features, context)
    elif name in ("greatest", "least") and one_label(features, name):
        return _chosen(arguments, features, context, name)
    for place, (argument, feature) in enumerate(zip(arguments, features, strict=True)):
        if (name in _ON_TEXT or name.startswith("regexp_")) and place < _TEXTS_BEFORE_NUMBERS.get(name, len(features)):
            _give_text(argument, feature)
        elif name in _JOINING_TEXT:
            _give_scalar(argument, feature)
        elif name in _ON_NUMBERS and isinstance(feature, Json):
            json_values.to_number(argument)
    return _passed_through(node, name, features)


def _passed_through(call: Tree, name: str, features: list[Feature | None]) -> Feature | None:
    """Returns the feature of a function's result, if that is made of its arguments' values."""
    first, arguments = features[0], arguments_of(call)
    if name in ("min", "max") and len(arguments) == 1 and isinstance(first, Json):
        key = tree_of("row(_0, _1)", *json_values.sort_keys(arguments[0]))
        by_value = tree_of(f"arg_{name}(_0, _1)", arguments[0], key)
        call.update({part: by_value[part] for part in ("function_name", "qualified_name", "arguments")})
    if name in _CHOOSING_BY and len(arguments) > 1 and isinstance(features[1], Json):
        rewrite(arguments[1], "if(_0 is null, null, row(_1, _2))", arguments[1], *json_values.sort_keys(arguments[1]))
    if name in _CHOOSING_AN_ITEM and isinstance(_item(first), ClassLabel):
        return _item(first)
    if name in _JOINING_LISTS and one_label(map(_item, features), name) and features.count(first) == len(features):
        return _resized(first)
    if (name in _CHOOSING and len(arguments) == 1) or (name in _CHOOSING_BY and len(arguments) == 2):
        return first
    if name in ("list", "array_agg", "list_value") and first is not None and features.count(first) == len(features):
        return List(first)
    if name == "unnest" and len(arguments) == 1:
        return _item(_as_list(arguments[0], first))
    if name == "struct_pack":
        names = [each["name"] or each["expression"].get("column_names", [""])[-1] for each in call["arguments"]]
        return {name: feature or NULL for name, feature in zip(names, features, strict=True)}
    return _resized(first) if name in _REORDERING else None


def _with_lambda(name: str, arguments: list[Tree], context: Context) -> Feature | None:
    listed, function = _as_list(arguments[0], resolve(arguments[0], context)), arguments[1]
    parameters = [function["lhs"], *expressions_in(function["lhs"])]
    names = [each["column_names"][0].lower() for each in parameters if "column_names" in each]
    variables = {**context.variables, **dict.fromkeys(names), **dict.fromkeys(names[:1], _item(listed))}
    given = resolve(function["expr"], replace(context, variables=variables))
    if name in _REORDERING:
        return _resized(listed)
    return None if given is None else List(given)


def _look_among(name: str, arguments: list[Tree], features: list[Feature | None], context: Context) -> None:
    (among, wanted), (whole, item) = arguments, features
    is_list = isinstance(whole, List) or among.get("function_name") == "list_value"
    is_list |= isinstance(context.params.get(among.get("identifier", "").lower()), list)
    if name == "contains" and not is_list and not isinstance(whole, Json):
        _give_text(among, whole)
        _give_text(wanted, item)
        return
    original, whole_is_json = dict(among), isinstance(whole, Json)
    whole = _as_list(among, whole)
    if name in _OVERLAP:
        _equate(arguments, [whole, _as_list(wanted, item)], context)
        return
    if isinstance(item, ClassLabel) and labels.write_out(among, item, context.params):
        return
    sides = [tree_of("item"), wanted]
    _equate(sides, [_item(whole), item], context)
    if sides[0] != tree_of("item"):
        rewrite(among, "list_transform(_0, lambda item: _1)", among, sides[0])
    if name == "contains" and whole_is_json:
        # Within a string it looks for text: the list is then of what is wanted, if the string has that.
        text = tree_of("if(contains(_0 ->> '$', ltrim(_1, '\"')), [_1], [])", original, wanted)
        rewrite(among, "coalesce(_0, if(_1 is null, null, _2))", among, original, text)


def _unless_equal(
    call: Tree, arguments: list[Tree], features: list[Feature | None], context: Context
) -> Feature | None:
    sides = [tree_of("_0", argument) for argument in arguments]
    if any(isinstance(feature, ClassLabel | Json) for feature in features):
        _equate(sides, features, context)
        rewrite(call, "if(_0 = _1, null, _2)", *sides, arguments[0])
    return features[0]


def _give_text(node: Tree, feature: Feature | None) -> None:
    if isinstance(feature, ClassLabel):
        labels.to_name(node, feature)
    _give_scalar(node, feature)


def _give_scalar(node: Tree, feature: Feature | None) -> None:
    if isinstance(feature, Json):
        json_values.to_text(node)


def _as_list(node: Tree, feature: Feature | None) -> Feature | None:
    """Returns the feature of a value that is used as a list. `Json` is made one."""
    if isinstance(feature, Json):
        json_values.to_list(node)
        return List(feature)
    return feature


def _item(feature: Feature | None) -> Feature | None:
    return feature.feature if isinstance(feature, List) else None


def _resized(feature: Feature | None) -> Feature | None:
    return List(feature.feature) if isinstance(feature, List) else None


def _casts_to_json(cast: Tree) -> bool:
    return cast["type_expr"].get("type_name", "").upper() in ("JSON", "VARIANT", "STRUCT", "LIST", "MAP", "ARRAY")
