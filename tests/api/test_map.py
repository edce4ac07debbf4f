"""What `map` and `filter` give. When they run is in test_deferral.py."""

import asyncio
from collections import UserDict
from datetime import datetime

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from helpers import assert_identical, column

import lazyset
from lazyset import ClassLabel, Dataset, Features, Json, List, SchemaError, Value


def base(lib):
    features = lib.Features(
        {
            "n": lib.Value("int32"),
            "s": lib.Value("string"),
            "tags": [lib.Value("int64")],
            "y": lib.ClassLabel(names=["a", "b"]),
        }
    )
    data = {"n": range(7), "s": list("abcdefg"), "tags": [[n] for n in range(7)], "y": [0, 1, 0, 1, 0, 1, 0]}
    return lib.Dataset.from_dict(data, features)


def edit_and_return(row):
    row["tags"].append(9)
    row["new"] = row.pop("s")
    return row


def edit_and_return_another(row):
    row["n"] += 1
    row["tags"].append(9)
    return {"new": 1}


def edit_only(row):
    row["n"] = 0


def halve_in_place(batch):
    for i, n in enumerate(batch["n"]):
        batch["n"][i] = n / 2
    return batch


def pop_and_return_another(row):
    return {"new": row.pop("s")}


def rewrite(row):
    row["n"] = row["y"]
    return row


def pop_from_a_copy(row):
    twin = row.copy()
    twin["new"] = twin.pop("s")
    return twin


def copy_and_edit(row):
    twin = row.copy()
    twin["n"] = 5
    return twin


async def later(row):
    await asyncio.sleep(0.001 * (7 - row["n"]))
    return {"new": row["n"]}


CASES = {
    "identity": (None, {}),
    "new column": (lambda row: {"new": row["s"] * 2}, {}),
    "keeps its type": (lambda row: {"n": row["n"] + 1, "y": "b"}, {}),
    "changes its type": (lambda row: {"n": row["n"] + 0.5, "s": 1}, {}),
    "inferred afresh": (lambda b: {"n": b["y"]}, {"try_original_type": False, "batched": True}),
    "spread": (lambda row: {**row, "new": 1}, {"remove_columns": ["s"]}),
    "union": (lambda row: row | {"new": 1}, {}),
    "row itself": (lambda row: row, {"remove_columns": ["s"]}),
    "removed and returned": (lambda row: {"n": 3}, {"remove_columns": ["n", "tags"]}),
    "edited": (edit_and_return, {}),
    "edited, another returned": (edit_and_return_another, {}),
    "edited, none returned": (edit_only, {"remove_columns": "s"}),
    "popped": (pop_and_return_another, {}),
    "popped from a copy": (pop_from_a_copy, {}),
    "union, removed": (lambda row: row | {"new": 1}, {"remove_columns": ["s"]}),
    "batch rewritten and removed": (rewrite, {"remove_columns": ["n"], "batched": True}),
    "copied": (copy_and_edit, {}),
    "mapping": (lambda row: UserDict(input_ids=[1, 2], attention_mask=[1, 1]), {}),
    "arrays": (lambda row: {"v": np.ones((2, 2), np.float32), "t": (1, 2), "d": datetime(2020, 1, 1)}, {}),
    "mixed": (lambda row: {"v": row["n"] if row["n"] % 2 else "x", "d": {row["s"]: 1}}, {}),
    "arguments": (lambda n, s, i, rank, k: {"new": f"{n}{s}{i}{rank}{k}"},
                  {"input_columns": ["n", "s"], "with_indices": True, "with_rank": True, "fn_kwargs": {"k": 1}}),
    "async": (later, {}),
    "batches": (lambda b, i: {"size": [len(i)] * len(i), "i": i},
                {"batched": True, "batch_size": 3, "with_indices": True}),
    "one batch": (lambda b: {"size": [len(b["n"])] * len(b["n"])}, {"batched": True, "batch_size": None}),
    "last dropped": (lambda b: {"new": b["s"]}, {"batched": True, "batch_size": 3, "drop_last_batch": True}),
    "batch edited": (halve_in_place, {"batched": True}),
    "resized": (lambda b: {"c": b["s"] * 2},
                {"batched": True, "batch_size": 2, "remove_columns": ["n", "s", "tags", "y"]}),
    "array batch": (lambda b: {"v": np.array(b["n"])[:, None] * [1.0, 2.0]}, {"batched": True}),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_map_agrees_with_datasets(same, name):
    function, options = CASES[name]
    expected = same(lambda lib: base(lib).map(function, **options))
    if name != "mixed":  # One row alone has no mixed types.
        assert_identical(base(lazyset).map(function, writer_batch_size=1, **options), expected)


@pytest.mark.parametrize(
    "name",
    [name for name, (_, options) in CASES.items() if options.keys().isdisjoint({"with_rank", "try_original_type"})],
)
def test_a_stream_gives_the_same_values(name):
    function, options = CASES[name]
    indexed = base(lazyset).map(function, **options)
    streamed = list(base(lazyset).to_iterable_dataset(2).map(function, **options))
    if name != "edited, none returned":  # A stream cannot know that its function will never return anything.
        assert Dataset.from_list(streamed, indexed.features).to_list() == indexed.to_list()


@pytest.mark.parametrize(
    ("format", "function"),
    [
        ("numpy", lambda b: {"new": b["n"] * 2}),
        ("pandas", lambda df: df.assign(new=df["n"] * 2)[["n", "new"]]),
        ("arrow", lambda t: t.append_column("new", pc.multiply(t["n"], 2)).slice(1)),
        ("arrow", lambda t: {"new": [1]}),
    ],
)
def test_formats_apply_to_the_input(same, format, function):
    same(lambda lib: base(lib).with_format(format).map(function, batched=True, batch_size=4))


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("remove", [None, ["n", "s"]])
@pytest.mark.parametrize("format", [None, "numpy", "torch"])
@pytest.mark.parametrize("function", [pop_and_return_another, rewrite, pop_from_a_copy, lambda row: row])
def test_edits_and_removals_follow_one_rule(same, function, format, remove, batched):
    def mapped(ds):
        return ds.with_format(format).map(function, remove_columns=remove, batched=batched).with_format(None)

    expected = same(lambda lib: mapped(base(lib)))
    streamed = list(mapped(base(lazyset).to_iterable_dataset()))
    assert Dataset.from_list(streamed, expected.features).to_list() == expected.to_list()


@pytest.mark.parametrize("length", [0, 2])
def test_a_single_row_cannot_become_a_table_of_another_length(streaming, length):
    ds = base(lazyset).to_iterable_dataset() if streaming else base(lazyset)
    with pytest.raises(ValueError, match=f"turned a row into {length}.*batched=True"):
        list(ds.map(lambda row: pa.table({"a": [1] * length})))


def test_numbers_as_keys_become_json_unless_that_would_lose_one(same):
    same(lambda lib: base(lib).map(lambda row: {"counts": {7: 2, 9: 1}})[0])
    with pytest.raises(ValueError, match="keys must be strings"):
        base(lazyset).map(lambda row: {"counts": {7: 2, "7": 1}})


def test_declared_features(same):
    def program(lib):
        features = lib.Features(
            {**base(lib).features, "n": lib.Value("float32"), "new": lib.ClassLabel(names=["p", "q"])}
        )
        return base(lib).map(lambda row: {"new": "q"}, features=features)

    same(program)


def test_an_empty_dataset_gains_no_columns(same):
    same(lambda lib: base(lib).select([]).map(lambda row: {"new": 1}, remove_columns="s").column_names)


@pytest.mark.parametrize("lazy", [True, False])
@pytest.mark.parametrize(
    ("values", "feature"),
    [
        ([None, "late"], Value("string")),
        ([1, 1.5], Value("float64")),
        ([[], ["x"]], List(Value("string"))),
        (["x", 1], Json()),
        ([2**60 + 1, 0.5], Json()),
        ([{"a": 1}, {"a": 1, "b": 2}], Json()),
    ],
)
def test_types_widen_between_chunks_and_lose_nothing(values, feature, lazy):
    ds = Dataset.from_dict({"id": range(4)}).map(
        lambda row: {"v": values[row["id"] // 2]}, writer_batch_size=2, lazy=lazy
    )
    assert ds.features["v"] == feature
    assert ds["v"] == [values[0]] * 2 + [values[1]] * 2


def test_rows_for_which_the_function_returns_less_are_kept():
    ds = Dataset.from_dict({"id": range(4)}).map(lambda row: [None, {"a": 1}, {"b": 2}, {"id": 9}][row["id"]])
    assert ds[:] == {"id": [0, 1, 2, 9], "a": [None, 1, None, None], "b": [None, None, 2, None]}


def test_a_later_batch_may_overwrite_a_column_or_drop_rows():
    def drop_late(batch):
        if 7 in batch["id"]:
            for name in batch:
                batch[name] = batch[name][:1]
        return batch

    ds = Dataset.from_dict({"id": range(10), "s": list("abcdefghij")})
    late = ds.map(lambda row: {"s": "!"} if row["id"] == 8 else {}, writer_batch_size=2)
    assert "".join(late["s"]) == "abcdefgh!j"
    assert "".join(ds.map(drop_late, batched=True, batch_size=2, writer_batch_size=2)["s"]) == "abcdefgij"


@pytest.mark.parametrize(
    ("function", "options", "error", "message"),
    [
        (lambda row: 5, {}, TypeError, "must return a dict"),
        (lambda b: {"x": 5}, {"batched": True}, TypeError, "'x' must be a list"),
        (lambda b: {"x": [1]}, {"batched": True}, SchemaError, "remove_columns"),
        (lambda row: {"x": object()}, {}, ValueError, "'x'.*object"),
        (lambda row: {"y": "unknown"}, {}, ValueError, "not a class"),
        (lambda row: {1: 1}, {}, TypeError, "must be strings"),
        (lambda row: next(iter([])), {}, RuntimeError, "StopIteration"),
        (lambda row: row, {"remove_columns": "nope"}, ValueError, "nope"),
        (lambda x: {}, {"input_columns": "nope"}, ValueError, "nope"),
        (lambda row: {"x": 1}, {"features": Features(n=Value("int32"))}, SchemaError, "features= lacks"),
        ("n + 1", {}, TypeError, "with_columns"),
    ],
)
def test_mistakes(function, options, error, message):
    with pytest.raises(error, match=message):
        base(lazyset).map(function, **options)


def test_filters(same):
    same(lambda lib: base(lib).filter(lambda row: row["n"] % 3))
    same(lambda lib: base(lib).filter(lambda row: row["tags"].append(1) or True))
    same(
        lambda lib: base(lib).filter(
            lambda n, i: [a > 1 and b < 5 for a, b in zip(n, i, strict=True)], True, False, "n", True, 2
        )
    )
    same(lambda lib: base(lib).with_format("numpy").filter(lambda b: b["n"] > 2, batched=True))
    same(lambda lib: base(lib).with_format("pandas").filter(lambda df: df["n"] > 2, batched=True))
    same(lambda lib: base(lib).filter(lambda row: False))


def test_a_short_mask_is_an_error():
    with pytest.raises(SchemaError, match="each of 7 rows"):
        base(lazyset).filter(lambda batch: [True], batched=True)


def test_dicts_map_each_split(same):
    def program(lib):
        splits = lib.DatasetDict(train=base(lib), test=base(lib).take(2))
        splits = splits.map(lambda row, i, split: {"tag": f"{split}{i}"}, with_indices=True, with_split=True)
        splits = splits.filter(lambda row: row["n"] != 1).shuffle(seed=1).rename_column("s", "t").sort("y")
        return dict(splits), splits.num_rows, splits.shape, splits.column_names

    same(program)


def test_casts_and_labels(same):
    same(lambda lib: base(lib).cast_column("n", lib.Value("string")).cast_column("n", lib.Value("float32")))
    same(lambda lib: base(lib).cast_column("tags", lib.List(lib.Value("int8"), 1)))
    same(lambda lib: base(lib).select_columns(["n", "y"]).cast(lib.Features(y=lib.Value("bool"), n=lib.ClassLabel(7))))
    for nulls in (False, True):
        same(lambda lib: lib.Dataset.from_dict({"v": [10, 2, None, 2]}).class_encode_column("v", nulls))  # noqa: B023


def test_a_late_misfit_names_its_row(numbers):
    with pytest.raises(ValueError, match="'id', row 128: 128"):
        numbers.cast_column("id", Value("int8"))
    with pytest.raises(ValueError, match="'id', row 5000: 5000"):
        column(numbers.cast_column("id", ClassLabel(5000)))


def test_a_function_may_reuse_its_output(same):
    row, buffer, mask = {"b": None}, np.zeros(2), np.zeros(2, bool)

    def fill_row(given):
        row["b"] = given["a"]
        return row

    def fill_buffer(batch):
        buffer[:] = batch["a"]
        return {"b": buffer}

    def program(lib):
        ds = lib.Dataset.from_dict({"a": range(6)})
        kept = ds.filter(lambda batch: np.greater(batch["a"], 3, out=mask), batched=True, batch_size=2)
        return ds.map(fill_row), ds.map(fill_buffer, batched=True, batch_size=2), kept

    same(program)


def test_a_named_pandas_index_comes_back_as_a_column():
    ds = Dataset.from_dict({"t": ["a", "a", "b"], "v": [1, 2, 3]}).with_format("pandas")
    assert ds.map(lambda df: df.groupby("t").sum(), batched=True).to_dict() == {"v": [3, 3], "t": ["a", "b"]}


def test_a_negative_label_marks_a_row_to_ignore(same):
    same(lambda lib: base(lib).map(lambda batch: {"y": [-100] * 7}, batched=True))
