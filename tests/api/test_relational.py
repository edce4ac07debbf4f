"""The relational verbs against plain Python, in memory and with a budget that makes them spill."""

import pickle
import random
from collections import Counter

import polars as pl
import pyarrow as pa
import pytest
from helpers import assert_identical

from lazyset import ClassLabel, Dataset, Features, List, Value
from lazyset.errors import ColumnError, QueryError, SchemaError

KEYS = {
    "int": [1, 2, 3, None],
    "text": ["a", "A", "", None],
    "list": [[1], [1, 2], [], None],
    "float": [0.5, -1.0, None],
}


@pytest.fixture(params=[None, 300], ids=["in memory", "spilling"], autouse=True)
def budget(request, setting):
    setting(memory=request.param)


def drawn(kind, seed, name="v"):
    rng = random.Random(seed)
    rows = [{"k": rng.choice(KEYS[kind]), name: n} for n in range(rng.choice([0, 1, 5, 30]))]
    features = Dataset.from_dict({"k": KEYS[kind]}).features | {name: Value("int64")}
    ds = Dataset.from_list(rows, Features(features)).shuffle(seed=seed)
    return ds, ds.to_list()


def groups_of(rows):
    groups = {}
    for row in rows:
        groups.setdefault(repr(row["k"]), []).append(row)
    return list(groups.values())


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("kind", KEYS)
def test_groups(kind, seed):
    ds, rows = drawn(kind, seed)
    groups = groups_of(rows)
    found = ds.group_by("k").agg(pl.col("v"), n=pl.len(), total="sum(v)", last="last(v)", listed="list(v)")
    values = [[row["v"] for row in group] for group in groups]
    assert found.to_list() == [
        {"k": group[0]["k"], "v": own, "n": len(own), "total": sum(own), "last": own[-1], "listed": own}
        for group, own in zip(groups, values, strict=True)
    ]
    assert [(repr(row["k"]), row["count"]) for row in ds.value_counts("k")] == Counter(
        repr(row["k"]) for row in rows
    ).most_common()
    for keep, kept in {"first": lambda g: g[:1], "last": lambda g: g[-1:], "none": lambda g: g * (len(g) == 1)}.items():
        wanted = [row for group in groups for row in kept(group)]
        assert ds.drop_duplicates("k", keep).to_list() == [row for row in rows if row in wanted]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("kind", KEYS)
def test_joins(kind, seed):
    (left, ours), (right, theirs) = drawn(kind, seed), drawn(kind, seed + 7, "w")

    def partners(row, others):
        return [other for other in others if row["k"] is not None and other["k"] == row["k"]]

    outer = [a | b for a in ours for b in partners(a, theirs) or [{"w": None}]]
    expected = {
        "inner": [a | b for a in ours for b in partners(a, theirs)],
        "left": outer,
        "right": [a | b for b in theirs for a in partners(b, ours) or [{"v": None}]],
        "full": outer + [b | {"v": None} for b in theirs if not partners(b, ours)],
        "semi": [a for a in ours if partners(a, theirs)],
        "anti": [a for a in ours if not partners(a, theirs)],
    }
    assert {how: left.join(right, "k", how).to_list() for how in expected} == expected


def test_a_verbs_result_is_an_ordinary_dataset():
    label = ClassLabel(names=["a", "b"])
    ds = Dataset.from_dict({"id": [1, 2, 3], "y": [1, 0, 1]}, Features(id=Value("int8"), y=label))
    other = Dataset.from_dict({"key": [3, 1], "y": ["p", "q"]}).map(lambda row: {"y": row["y"] * 2})
    joined = ds.join(other, how="left", left_on="id", right_on="key")
    expected = {"id": [1, 2, 3], "y": [1, 0, 1], "key": [1, None, 3], "y_right": ["qq", None, "pp"]}
    assert joined[:] == pickle.loads(pickle.dumps(joined))[:] == joined.sql("from self")[:] == expected
    assert joined.to_lazyframe().collect().to_dict(as_series=False) == expected
    grouped = joined.group_by("y").agg(first=pl.col("y").first(), most="max(y)")
    assert grouped.features == {"y": label, "first": label, "most": label}


def test_explode():
    ds = Dataset.from_dict(
        {"id": [1, 2, 3, 4], "a": [[{"x": 1}, None], [], None, [{"x": 2}]], "b": [[5, 6], None, [], [7]]}
    )
    expected = {"id": [1, 1, 2, 3, 4], "a": [{"x": 1}, None, None, None, {"x": 2}], "b": [5, 6, None, None, 7]}
    assert_identical(ds.explode(["a", "b"])[:], expected)
    assert ds.take(0).explode("b").features["b"] == Value("int64")
    assert ds.explode("a").features["b"] == List(Value("int64"))


def test_sample_keeps_order():
    ds = Dataset.from_dict({"id": range(100)})
    ids = list(ds.sample(30, seed=1)["id"])
    assert ids == sorted(set(ids)) == ds.sample(fraction=0.3, seed=1)["id"] != ds.sample(30, seed=2)["id"]
    assert len(ds.sample(150, with_replacement=True)) == 150


def test_near_duplicates():
    words = [f"w{n}" for n in range(200)]
    texts = [" ".join(words), "short", " ".join([*words, "more"]), None, " ".join(reversed(words)), "Short"]
    assert Dataset.from_dict({"t": texts, "id": range(6)}).drop_near_duplicates("t")["id"] == [0, 1, 3, 4]


@pytest.mark.parametrize(
    ("error", "message", "call"),
    [
        (ColumnError, "'nope'", lambda ds: ds.group_by("nope")),
        (QueryError, "GROUP BY", lambda ds: ds.group_by("id").agg(n="t")),
        (ColumnError, "named 'id'", lambda ds: ds.group_by("id").agg(pl.col("id").sum())),
        (SchemaError, "cast_column", lambda ds: ds.join(ds, left_on="id", right_on="t")),
        (ValueError, "on=", lambda ds: ds.join(ds)),
        (ColumnError, "suffix", lambda ds: ds.join(ds, "id").join(ds, "id")),
        (SchemaError, "Only lists", lambda ds: ds.explode("t")),
        (SchemaError, "row 1", lambda ds: ds.with_columns(a="range(id)", b="[1]").explode(["a", "b"])[0]),
        (ValueError, "with_replacement", lambda ds: ds.sample(3)),
        (SchemaError, "in text", lambda ds: ds.drop_near_duplicates("id")),
    ],
)
def test_a_mistake_is_named(error, message, call):
    with pytest.raises(error, match=message):
        call(Dataset.from_dict({"id": [1, 2], "t": ["a", "b"]}))


def test_durations_of_nanoseconds_are_keys():
    ds = Dataset.from_dict({"k": pa.array([1, 2, 1], pa.duration("ns"))})
    assert (ds.value_counts("k")["count"], len(ds.drop_duplicates()), len(ds.join(ds, "k"))) == ([2, 1], 2, 5)
