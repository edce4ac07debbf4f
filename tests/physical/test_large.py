"""More than 2 GiB in one column, and more rows than 32 bits can count."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import load

from lazyset import Dataset

pytestmark = pytest.mark.large

MIB = 1 << 20
ROWS = 2_200


def text_of(i):
    return f"{i:08}" + "x" * (MIB - 8)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "articles.parquet"
    schema = pa.schema({"id": pa.int64(), "text": pa.string()})
    with pq.ParquetWriter(path, schema, compression="zstd", write_statistics=False) as writer:
        for start in range(0, ROWS, 100):
            ids = range(start, start + 100)
            writer.write_table(pa.table({"id": ids, "text": [text_of(i) for i in ids]}, schema))
    return str(path)


def test_gathers_from_a_column_of_over_2_gib(path):
    articles = load("parquet", path)
    assert articles[[0, ROWS - 1]]["text"] == [text_of(0), text_of(ROWS - 1)]
    table = articles.with_format("arrow")[list(range(ROWS))[::-1]]
    assert table["text"].combine_chunks()[ROWS - 1].as_py() == text_of(0)


def test_a_map_beside_it_and_a_sharded_export(path, tmp_path):
    ds = load("parquet", path).map(lambda row: {"twice": row["id"] * 2}).filter("length(text) > 0")
    ds.to_parquet(tmp_path, max_shard_size="1GB")
    back = load("parquet", str(tmp_path / "*.parquet"))
    assert (len(list(tmp_path.iterdir())), back[-1]) == (
        3,
        {"id": ROWS - 1, "text": text_of(ROWS - 1), "twice": 2 * ROWS - 2},
    )


def test_bytes_from_pandas():
    ds = Dataset.from_pandas(pd.DataFrame({"blob": [b"%08d" % i + bytes(MIB) for i in range(ROWS)]}))
    assert ds.shuffle(seed=0).sort("blob", reverse=True)[0]["blob"][:8] == b"%08d" % (ROWS - 1)


def test_one_batch_with_more_than_2_to_the_31_list_items():
    def logits(batch):
        return {"logits": [np.full((1024, 2200), i % 100, np.int8) for i in batch["id"]]}

    last = Dataset.from_dict({"id": range(1000)}).map(logits, batched=True).with_format("numpy")[999]["logits"]
    assert (last.shape, int(last[-1, -1])) == ((1024, 2200), 99)


def test_row_numbers_past_32_bits(tmp_path):
    pq.write_table(pa.table({"n": np.arange(10_000_000) // 1_000_000}), tmp_path / "000.parquet")
    for i in range(1, 449):
        (tmp_path / f"{i:03}.parquet").hardlink_to(tmp_path / "000.parquet")
    pq.write_table(pa.table({"n": [77, 78]}), tmp_path / "449.parquet")
    ds = load("parquet", str(tmp_path / "*.parquet"))
    assert (len(ds), ds[[4_490_000_001, 4_303_000_000]]["n"]) == (4_490_000_002, [78, 3])
    assert ds.filter(pl.col("n") > 50)["n"] == [77, 78]
    assert ds.skip(4_490_000_001).to_lazyframe().collect().rows() == [(78,)]
    assert ds.map(lambda row, i: {"i": i}, with_indices=True)[-1] == {"n": 78, "i": 4_490_000_001}
