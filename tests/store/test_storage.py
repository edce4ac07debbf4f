"""The row cache, under a budget far smaller than the data."""

import os
import shutil
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import column, load

import lazyset
from lazyset.config import BATCH_BYTES
from lazyset.errors import SourceChangedError
from lazyset.io.formats.parquet.reader import ParquetReader
from lazyset.physical.results import started
from lazyset.plan.row_size import RowSize
from lazyset.store.rows import row_groups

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
    monkeypatch.setattr(row_groups, "_MOST_ROWS", 7000)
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


def shuffled_ids(path):
    """Returns some rows' ids, and how many row groups this process decoded to find them."""
    decoded, original = [], ParquetReader._batches
    ParquetReader._batches = lambda *arguments: decoded.append(1) or original(*arguments)
    return column(load("parquet", path).shuffle(seed=0).take(3000)), len(decoded)


def in_a_worker(function, *arguments):
    with ProcessPoolExecutor(1, get_context("fork")) as pool:
        return pool.submit(function, *arguments).result()


def test_workers_decode_a_row_group_once_between_them(parquet, cache):
    path = parquet({"id": range(ROWS), "text": list(map(str, range(ROWS)))}, row_group_size=5000)
    expected = column(load("parquet", path).shuffle(seed=0).take(3000))
    assert not (cache / "decoded").exists()  # A lone process with room for the rows writes nothing.
    assert [in_a_worker(shuffled_ids, path) for _ in range(2)] == [(expected, 20), (expected, 0)]
    for file in (cache / "decoded").glob("*/*.arrow"):
        file.write_bytes(file.read_bytes()[:-5000])
    assert in_a_worker(shuffled_ids, path) == (expected, 20)


def test_workers_never_meet_the_decoded_rows_of_an_earlier_file(parquet):
    for first in (0, 7):
        path = parquet({"id": range(first, first + ROWS)}, row_group_size=5000)
        assert in_a_worker(shuffled_ids, path)[0] == column(load("parquet", path).shuffle(seed=0).take(3000))


def test_workers_go_on_without_a_cache_that_can_be_written(parquet, monkeypatch):
    path = parquet({"id": range(ROWS)}, row_group_size=5000)
    monkeypatch.setenv("LAZYSET_CACHE", f"{path}/cache")
    assert in_a_worker(shuffled_ids, path)[0] == column(load("parquet", path).shuffle(seed=0).take(3000))


def test_spilled_columns_hold_no_descriptors(parquet, setting):
    setting(memory="1MB")
    ds = lazyset.Dataset.from_dict({"id": range(20_000)})
    before = len(os.listdir("/dev/fd"))
    wide = ds.map(lambda batch: {f"c{n}": np.add(batch["id"], n) for n in range(200)}, batched=True, cache=False)
    assert wide[-1]["c199"] == 20_198
    assert len(os.listdir("/dev/fd")) < before + 10


def test_mapped_files_stay_readable_once_they_are_removed(tmp_path):
    lazyset.Dataset.from_dict({"id": range(5000)}).save_to_disk(tmp_path / "saved", num_shards=2)
    opened = lazyset.load_from_disk(tmp_path / "saved")
    shutil.rmtree(tmp_path / "saved")
    assert column(opened) == list(range(5000))


@pytest.mark.parametrize("long_rows", [1, 3])
def test_batches_shrink_for_a_stretch_of_long_rows_but_not_for_one(long_rows):
    size = RowSize()
    for rows, nbytes in [(10**6, 10**8), *[(1, 10 * BATCH_BYTES)] * long_rows, (10**6, 10**8)]:
        size.add(rows, nbytes)
    assert size.nbytes < 300 if long_rows == 1 else size.nbytes == BATCH_BYTES


def test_one_long_document_does_not_make_every_batch_small(tmp_path):
    with pq.ParquetWriter(tmp_path / "rows.parquet", pa.schema({"text": pa.string()})) as writer:
        for texts in (["short"] * ROWS, ["long " * 4_000_000], ["short"] * ROWS):
            writer.write_table(pa.table({"text": texts}))
    sized = load("parquet", str(tmp_path / "rows.parquet")).with_columns(size="length(text)")
    assert sized[ROWS]["size"] == 20_000_000
    assert started(sized._plan).rows_so_far[0] > 10_000


def test_a_slice_checks_only_its_own_files(parquet):
    paths = [parquet({"id": [2 * n, 2 * n + 1]}, f"{n}.parquet") for n in range(3)]
    ds = load("parquet", paths)
    assert column(ds) == list(range(6))
    os.remove(paths[2])
    assert column(ds.select(range(1, 4))) == [1, 2, 3]
    with pytest.raises(SourceChangedError, match=r"2\.parquet"):
        list(ds.select(range(3, 5)))
