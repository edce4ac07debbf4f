"""Random chains of operations give the same rows by iteration, Polars, DuckDB and `datasets`, optimised or not."""

import pickle

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import assert_identical, load
from hypothesis import given, settings
from hypothesis import strategies as st

import lazyset

ROWS = 90


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    random, folder = np.random.default_rng(0), tmp_path_factory.mktemp("plans")
    table = pa.table(
        {
            "id": range(ROWS),
            "group": pa.array(random.integers(0, 5, ROWS), mask=random.random(ROWS) < 0.1),
            "score": pa.array(random.choice([0.5, -1.0, 2.25, np.nan], ROWS), mask=random.random(ROWS) < 0.1),
            "text": random.choice(["", "a", "B", "é", "zz", None], ROWS).tolist(),
            "tags": [None if i % 11 == 0 else list(range(i % 3)) for i in range(ROWS)],
        }
    )
    for number, (start, length) in enumerate([(0, 40), (40, 1), (41, 49)]):
        pq.write_table(table.slice(start, length), folder / f"{number}.parquet", row_group_size=16)
    return sorted(map(str, folder.iterdir()))


def ours(lib):
    return lib is lazyset


def shard(lib, ds, n):
    return ds.shard(3, n % 3, contiguous=n % 2 == 0)


def select(lib, ds, n):
    return ds.select(np.random.default_rng(n).integers(0, len(ds), 30).tolist())


def select_range(lib, ds, n):
    return ds.select(range(len(ds))[n % 3 :: n % 2 + 1] if n < 7 else range(len(ds))[::-1])


def sort(lib, ds, n):
    keys = [name for name in ("group", "score", "text")[n % 3 :] if name in ds.column_names] or ["id"]
    reverse = [bool(n >> bit & 1) for bit in range(len(keys))]
    return ds.sort(keys, reverse=reverse, null_placement="at_start" if n > 6 else "at_end")


def filter_function(lib, ds, n):
    return ds.filter(lambda row, i: (row["id"] + i) % 4 != n % 4, with_indices=True, writer_batch_size=8)


def filter_batches(lib, ds, n):
    return ds.filter(lambda b: [i != max(b["id"]) for i in b["id"]], batched=True, batch_size=7, writer_batch_size=7)


def filter_expression(lib, ds, n):
    if not ours(lib):
        return ds.filter(lambda row: row["id"] % 5 != n % 5)
    return ds.filter(f"id % 5 != {n % 5}" if n % 2 else pl.col("id") % 5 != n % 5)


def filter_whole_column(lib, ds, n):
    if not ours(lib):
        least = min(ds["id"])
        return ds.filter(lambda row: row["id"] > least)
    return ds.filter("id > min(id) over ()" if n % 2 else pl.col("id") > pl.col("id").min())


def with_columns(lib, ds, n):
    if not ours(lib):
        return ds.map(lambda row: {"twice": row["id"] * 2})
    return ds.with_columns(twice="id::bigint * 2" if n % 2 else pl.col("id").cast(pl.Int64) * 2)


def map_rows(lib, ds, n):
    return ds.map(lambda row, i: {"id": row["id"] + n, "place": i}, with_indices=True, writer_batch_size=8)


def map_resizing(lib, ds, n):
    def stutter(batch):
        return {name: [*values, values[0]] for name, values in batch.items()}

    return ds.map(stutter, batched=True, batch_size=n + 5, writer_batch_size=8)


def cast(lib, ds, n):
    return ds.cast_column("id", lib.Value("int32" if n % 2 else "int64"))


def drop_column(lib, ds, n):
    others = [name for name in ds.column_names if name != "id"]
    return ds.remove_columns(others[n % len(others)]) if others else ds


def rename(lib, ds, n):
    return ds.rename_column("tags", "Tags.x") if "tags" in ds.column_names else ds.select_columns(ds.column_names[::-1])


def query(lib, ds, n):
    return ds.sql(f"select * from self limit {n + 20}") if ours(lib) else ds.take(min(n + 20, len(ds)))


STEPS = [
    shard, select, select_range, sort, filter_function, filter_batches, filter_expression, filter_whole_column,
    with_columns, map_rows, map_resizing, cast, drop_column, rename, query,
    lambda lib, ds, n: ds.shuffle(seed=n),
    lambda lib, ds, n: ds.skip(n % 3),
    lambda lib, ds, n: ds.take(max(1, len(ds) - n)),
    lambda lib, ds, n: ds.train_test_split(0.3, seed=n)["train"],
    lambda lib, ds, n: lib.concatenate_datasets([ds, ds.select([1, 0])]),
    lambda lib, ds, n: lib.interleave_datasets([ds, ds.shuffle(seed=n)], [0.3, 0.7], seed=n),
]  # fmt: skip


@settings(max_examples=settings().max_examples * 6 // 10)
@given(chain=st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 9)), min_size=1, max_size=7))
def test_every_way_of_running_a_chain_agrees(hf, files, setting, chain):
    reference, applied = load("parquet", files, lib=hf), []
    for step, n in chain:
        if len(reference) >= 4:  # `datasets` refuses an empty shard or side.
            reference = step(hf, reference, n)
            applied.append((step, n))
    expected = reference.to_list()

    def build():
        ds = load("parquet", files)
        for step, n in applied:
            ds = step(lazyset, ds, n)
        return ds

    for optimize in (True, False):
        setting(optimize=optimize)
        assert_identical(list(build()), expected)
        assert_identical(build().to_lazyframe().collect().to_dicts(), expected)
        assert_identical(build().to_duckdb().to_arrow_table().to_pylist(), expected)
        ds = build()
        assert_identical([ds[i] for i in reversed(range(len(expected)))], expected[::-1])
        assert_identical(ds, reference)
        assert_identical(pickle.loads(pickle.dumps(build())), reference)
