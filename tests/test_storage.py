"""The row cache, under a budget far smaller than the data."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pytest
from helpers import column, load

from lazyset.execution.storage import units
from lazyset.io.formats.parquet import ParquetReader

ROWS = 100_000


@pytest.fixture
def decodes(monkeypatch):
    counts, original = Counter(), ParquetReader._batches

    def counting(self, parquet, group, columns):
        counts.update((group, name) for name in columns)
        return original(self, parquet, group, columns)

    monkeypatch.setattr(ParquetReader, "_batches", counting)
    return counts


@pytest.fixture
def ds(parquet, setting):
    setting(memory="1MB")
    return load(
        "parquet", parquet({"id": range(ROWS), "text": [f"{i:0100}" for i in range(ROWS)]}, row_group_size=5000)
    )


def test_opening_and_planning_decode_nothing(ds, decodes):
    planned = ds.shuffle(seed=0).shard(4, 1).remove_columns("text").filter("id > 0").sort("id")
    assert (planned.column_names, len(ds), decodes) == (["id"], ROWS, {})


def test_a_row_decodes_only_its_own_group_and_columns(ds, decodes):
    assert ds.select_columns("id")[77_777] == {"id": 77_777}
    assert decodes == {(15, "id"): 1}


def test_a_shuffled_pass_spills_rather_than_decoding_again(ds, decodes):
    before = pa.total_allocated_bytes()
    for seed in (0, 1):
        order = np.random.default_rng(seed).permutation(ROWS).tolist()
        assert [int(row["text"]) for row in ds.shuffle(seed=seed)] == order
    assert max(decodes.values()) <= 2
    assert pa.total_allocated_bytes() - before < 3_000_000


def test_random_rows_decode_a_group_at_most_a_few_times(ds, decodes):
    wanted = np.random.default_rng(0).integers(0, ROWS, 2000).tolist()
    assert [ds[i]["id"] for i in wanted] == wanted
    assert max(decodes.values()) <= 4


def test_a_pass_in_order_and_nbytes_hold_little(ds, decodes):
    before = pa.total_allocated_bytes()
    assert column(ds) == list(range(ROWS))
    assert set(decodes.values()) == {1}
    assert ds.shuffle(seed=0).data.nbytes == ROWS * 112
    assert pa.total_allocated_bytes() - before < 3_000_000


def test_computed_columns_spill_and_widen_afterwards(ds):
    mapped = ds.map(lambda row: {"copy": [row["text"]], "n": row["id"] if row["id"] < ROWS - 1 else 0.5})
    assert mapped.features["n"].dtype == "float64"
    assert mapped[[ROWS - 2, 3]]["copy"] == [[f"{ROWS - 2:0100}"], [f"{3:0100}"]]
    assert mapped.sort("n")[:2]["n"] == [0, 0.5]


def test_one_huge_row_group_is_decoded_in_parts_but_once(parquet, decodes, monkeypatch):
    monkeypatch.setattr(units, "_MOST_ROWS", 7000)
    ds = load("parquet", parquet({"id": range(ROWS)}, row_group_size=ROWS))
    assert column(ds) == list(range(ROWS))
    assert decodes == {(0, "id"): 1}


def test_many_tiny_and_empty_files(parquet):
    sizes = [n % 4 for n in range(60)]
    starts = np.cumsum([0, *sizes])
    files = [
        parquet({"id": np.arange(a, a + size)}, f"{n:02}.parquet")
        for n, (a, size) in enumerate(zip(starts, sizes, strict=False))
    ]
    ds = load("parquet", files)
    assert ds[::-1]["id"] == list(range(90))[::-1]
    assert (
        ds.skip(5).to_duckdb().fetchall() == ds.skip(5).to_lazyframe().collect().rows() == [(n,) for n in range(5, 90)]
    )
