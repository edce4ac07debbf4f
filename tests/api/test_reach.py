"""What SQL and the verbs reach: functions, frames, paths, pivots, nested fields and another version of the rows."""

import datetime
import pickle
from typing import TypedDict

import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import lazyset
from lazyset import ClassLabel, Dataset, Features, Image, Value, magic
from lazyset.errors import ColumnError, QueryError, SchemaError


@pytest.fixture
def pets():
    rows = {"id": [0, 1, 2, 3], "kind": ["dog", "cat", "dog", "dog"], "name": ["Rex", "Tom", None, "rex"]}
    rows["meta"] = [
        {"town": town, "toys": toys} for town, toys in [("Ely", [1]), ("Ayr", [2, 3]), ("Ely", []), ("Ayr", [4])]
    ]
    return Dataset.from_dict(rows).class_encode_column("kind")


class Parts(TypedDict):
    first: str
    day: datetime.date


def test_sql_calls_annotated_functions(pets):
    def parts(text: str, days: "int") -> Parts:
        return {"first": text[0], "day": datetime.date(2020, 1, 1 + days)}

    def length(text: str | None, pad: int = 7) -> int | None:
        return -1 if text is None else None if text == "Tom" else pad

    query = "select parts(kind, id) as p, parts(name, 0).first as f, length(name) as n from self"
    result = pickle.loads(pickle.dumps(pets.sql(query, functions={"parts": parts, "length": length})))
    assert result[1] == {"p": {"first": "c", "day": datetime.date(2020, 1, 2)}, "f": "T", "n": None}
    assert (result["f"], result["n"]) == (["R", "T", None, "r"], [7, None, -1, 7])
    assert pets.sql("select length(name) as n from self")[0] == {"n": 3}


def test_a_functions_mistakes_are_its_own(pets):
    def inverse(n: int) -> float:
        return 1 / n

    with pytest.raises(ZeroDivisionError, match=r"inverse on \(0,\)"):
        pets.sql("select inverse(id) from self", functions={"inverse": inverse})
    with pytest.raises(TypeError, match="parameter n of f has no annotation"):
        pets.sql("select f(id) from self", functions={"f": lambda n: n})


def test_frames_tables_and_paths_are_tables(pets, tmp_path):
    (path := tmp_path / "ages.csv").write_text("id,code\n1,007\n")
    ages = {"id": [1], "code": ["007"]}
    frames = [pd.DataFrame(ages), pl.DataFrame(ages), pl.LazyFrame(ages), pa.table(ages), pa.record_batch(ages)]
    for table in frames:
        assert pets.sql("select name, code from self join t using (id)", t=table)[:] == {
            "name": ["Tom"],
            "code": ["007"],
        }
    for table in [path, str(path), str(tmp_path / "*.csv"), tmp_path]:
        assert lazyset.sql("from t", t=table)[:] == lazyset.load_dataset(str(path), split="train")[:]
    with pytest.raises(TypeError, match="no file has that path"):
        lazyset.sql("from t", t="owner/name")


@pytest.mark.parametrize(
    "query",
    [
        "pivot (select kind, meta.town from self) on kind using count(*) group by town order by town",
        "pivot (select kind, meta.town from self) on kind in ('cat', 'dog') using count(*) order by town",
        "with t as (select kind, meta.town from self where id < $n), p as (pivot t on kind) from p order by 1",
    ],
)
def test_a_pivot_has_a_column_for_each_value(pets, query):
    result = pets.sql(query, {"n": 9} if "$n" in query else None)
    assert result[:] == {"town": ["Ayr", "Ely"], "cat": [1, 0], "dog": [1, 2]}


def test_a_pivot_keeps_the_labels_that_it_groups_by(pets):
    result = pets.sql("pivot self on meta.town, id > 1 using max(id) group by kind order by kind")
    assert result.column_names == ["kind", "Ayr_false", "Ayr_true", "Ely_false", "Ely_true"]
    assert result.features["kind"] == pets.features["kind"]
    with pytest.raises(QueryError, match="over 1,000 values"):
        lazyset.sql("pivot (from range(2000)) on range")


@pytest.mark.parametrize("query", ["select nmae from self", "select self.nmae from self"])
def test_a_mistyped_column_gets_a_suggestion(pets, query):
    with pytest.raises(QueryError, match="Did you mean 'name'"):
        pets.sql(query)


def test_verbs_take_fields_and_expressions(pets):
    assert pets.sort(["meta.town", pl.col("id") * -1])[:] == pets.select([3, 1, 2, 0])[:]
    assert pets.sort("len(meta.toys)", reverse=True)["id"] == [1, 0, 3, 2]
    assert pets.value_counts("meta.town")[:] == {"meta.town": ["Ely", "Ayr"], "count": [2, 2]}
    assert pets.group_by((pl.col("id") > 0).alias("later")).agg(n="count(*)")[:] == {
        "later": [False, True],
        "n": [1, 3],
    }
    assert pets.drop_duplicates("lower(name)")["id"] == pets.drop_duplicates(["kind", "lower(name)"])["id"] == [0, 1, 2]
    assert pets.unique("meta.town") == ["Ely", "Ayr"]
    assert pets.explode("meta.toys")["meta.toys"] == [1, 2, 3, None, 4]
    assert pets.to_iterable_dataset().duplicates("lower(name)")[0] == {"lower(name)": "rex", "count": 2, "rows": [0, 3]}
    towns = Dataset.from_dict({"town": ["Ayr"], "size": [9]})
    joined = pets.join(towns, left_on="meta.town", right_on="town")
    assert (joined.column_names, joined["id"]) == ([*pets.column_names, "town", "size"], [1, 3])
    with pytest.raises(ColumnError, match="Did you mean 'name'"):
        pets.sort("nmae")


def test_a_diff_compares_values_and_not_how_they_are_stored():
    def version(ids, labels, names, sizes, size_type, pictures, **more):
        pictures = [{"bytes": content, "path": f"{len(names)}.png"} for content in pictures]
        rows = Dataset.from_dict({"id": ids, "y": labels, "size": sizes, "picture": pictures, **more})
        return rows.cast(rows.features | {"y": ClassLabel(names=names), "size": Value(size_type), "picture": Image()})

    nan = float("nan")
    old = version([1, None, 3, 4], [0, 1, 0, 0], ["cat", "dog"], [1, nan, 3, 4], "float32", [b"a"] * 4)
    pictures, notes = [b"a", b"b", b"a", b"a"], [None, "new", None, None]
    new = version([5, 3, None, 1], [1, 2, 2, 1], ["ant", "cat", "dog"], [0, 3, nan, 1], "float64", pictures, note=notes)
    assert old.diff(new, on="id").to_list() == [
        {"id": 3, "change": "changed", "columns": ["y", "picture", "note"]},
        {"id": 4, "change": "removed", "columns": []},
        {"id": 5, "change": "added", "columns": []},
    ]


def test_a_diff_needs_keys_that_tell_rows_apart(pets):
    with pytest.raises(SchemaError, match="3 rows of this dataset have the key"):
        pets.diff(pets, on="kind")
    assert len(pets.diff(pets.shuffle(0), on=["kind", "id"])) == 0
    assert pets.diff(pets.take(3))[:] == {"row": [3], "change": ["removed"], "columns": [[]]}
    ids = pets.select_columns("id")
    assert ids.diff(ids.take(3), on="id")["change"] == ["removed"]
    assert ids.diff(ids.cast(Features(id=Value("string"))))["columns"] == [["id"]] * 4


def test_a_notebook_cell_reaches_frames_paths_and_functions(tmp_path):
    def twice(n: int) -> int:
        return 2 * n

    (path := tmp_path / "rows.csv").write_text("id,n\n1,5\n")
    variables = {"frame": pd.DataFrame({"id": [1]}), "file": str(path), "twice": twice, "abs": twice, "n": "**"}
    assert magic._run("select twice(n) as t, abs(n) as a from frame join file using (id)", variables)[0] == {
        "t": 10,
        "a": 5,
    }
