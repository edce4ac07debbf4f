"""The top values and the nested fields of a description."""

from lazyset import ClassLabel, Dataset, Features, List, Value

LABEL = ClassLabel(names=["no", "yes"])


def tops(view):
    return {row["column"]: row["top"] and [tuple(each.values()) for each in row["top"]] for row in view.describe()}


def test_only_categories_have_top_values():
    columns = {
        "town": ["Ely", "Ayr", "Ayr", None],
        "text": ["a", "b", "c", "d"],
        "id": [1, 2, 3, 4],
        "stars": [10, 9, 10, 9],
        "x": [0.5] * 4,
        "flag": [True, False, True, True],
        "label": [1, 1, 0, -1],
        "tags": [[0, 1], [1], [], None],
    }
    ds = Dataset.from_dict(columns).cast_column("label", LABEL).cast_column("tags", List(LABEL))
    assert tops(ds) == dict.fromkeys(["text", "id", "x"]) | {
        "town": [("Ayr", 2), ("Ely", 1)],
        "stars": [("9", 2), ("10", 2)],
        "flag": [("true", 3), ("false", 1)],
        "label": [("yes", 2), ("-1", 1), ("no", 1)],
        "tags": [("yes", 2), ("no", 1)],
    }
    assert len(tops(Dataset.from_dict({"town": [str(n % 500) for n in range(1000)]}))["town"]) == 5


def test_fields_follow_the_columns_and_each_item_of_a_list_counts(streaming):
    features = Features(
        meta={"a.b": Value("int64"), "inner": {"ok": LABEL}},
        talk=List(List({"role": Value("string")})),
        n=Value("int8"),
    )
    rows = [
        {"meta": {"a.b": 4, "inner": {"ok": 1}}, "talk": [[{"role": "user"}, {"role": None}], [{"role": "user"}]]},
        {"meta": None, "talk": None},
    ]
    ds = Dataset.from_list([row | {"n": 1} for row in rows], features)
    found = {row["column"]: row for row in (ds.to_iterable_dataset() if streaming else ds).describe()}
    assert list(found) == ["meta", "talk", "n", "meta.a.b", "meta.inner", "meta.inner.ok", "talk.role"]
    assert (found["meta.a.b"]["mean"], found["meta.a.b"]["nulls"], found["meta.inner.ok"]["max"]) == (4, 1, "yes")
    role = found["talk.role"]
    assert (role["type"], role["nulls"], role["top"]) == ("string", 1, [{"value": "user", "count": 2}])
