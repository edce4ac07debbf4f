"""`to_parquet(partition_by=)`."""

import os
from datetime import UTC, date, datetime
from decimal import Decimal

import duckdb
import polars as pl
import pyarrow.parquet as pq
import pytest
from helpers import column, load, png_bytes, run_script
from test_saving import varied

import lazyset
from lazyset import ClassLabel, Dataset, Features, Value, load_dataset
from lazyset.errors import ColumnError, SchemaError

WORDS = ["en", "EN", "En", "../up", "007", "a/b", "a=b", "train", "my-test", "a test", "%41", "é\n", ".", "*", "null"]
VALUES = [
    (Value("string"), [*WORDS, None, "", "__HIVE_DEFAULT_PARTITION__", "é" * 900, "é" * 900 + "!"]),
    (Value("large_string"), ["1", "2"]),
    (Value("string"), [None]),
    (Value("null"), [None]),
    (Value("int8"), [-1, 0, None]),
    (Value("uint64"), [2**64 - 1]),
    (Value("float64"), [1.0, 0.1 + 0.2, -0.0, 0.0, 1e300, float("nan"), float("-inf"), None]),
    (Value("float32"), [0.1]),
    (Value("float16"), [0.1]),
    (Value("bool"), [True, False, None]),
    (Value("date32"), [date(2024, 2, 29), date(1, 1, 1)]),
    (Value("date64"), [date(2024, 2, 29)]),
    (Value("timestamp[s]"), [datetime(2024, 1, 1, 1, 2, 3)]),
    (Value("timestamp[us, tz=Europe/Amsterdam]"), [datetime(1900, 1, 1, 1, 2, 3, 4, UTC)]),
    (Value("decimal128(9, 8)"), [Decimal("1.10"), Decimal(0)]),
    (ClassLabel(names=["1", "0", "test"]), [0, 1, 2, -1, None]),
]


def keyed(feature, values):
    features = Features(id=Value("int64"), key=feature, text=Value("string"))
    rows = [{"id": n, "key": value, "text": "x"} for n, value in enumerate(values * 2)]
    return Dataset.from_list(rows, features=features)


def assert_same_rows(loaded, ds):
    assert list(loaded.features.items()) == list(ds.features.items())
    assert repr(sorted(loaded, key=lambda row: row["id"])) == repr(list(ds))


@pytest.mark.parametrize(("feature", "values"), VALUES)
def test_any_values_load_back_the_same(tmp_path, streaming, feature, values):
    ds, folder = keyed(feature, values), tmp_path / "out"
    for half in (ds.take(len(values)), ds.skip(len(values)).shuffle(seed=0)):
        (half.to_iterable_dataset() if streaming else half).to_parquet(folder, partition_by="key", mode="append")
    assert os.listdir(tmp_path) == ["out"]
    assert len(os.listdir(folder)) == len({name.lower() for name in os.listdir(folder)}) == len(values)
    assert_same_rows(load_dataset(str(folder), streaming=streaming)["train"], ds)
    assert_same_rows(load("parquet", sorted(map(str, folder.glob("*/*"))), streaming), ds)


@pytest.mark.parametrize("values", [[*WORDS, None], [3, 10, None]])
def test_other_readers_take_them_as_hive_partitions(hf, tmp_path, values):
    ds, folder = Dataset.from_dict({"id": range(len(values)), "key": values}), tmp_path / "out"
    ds.to_parquet(folder, partition_by="key")
    query = f"select key from read_parquet('{folder}/*/*.parquet', hive_partitioning = true) order by id"
    assert [key for (key,) in duckdb.sql(query).fetchall()] == values
    assert pl.read_parquet(folder, hive_partitioning=True).sort("id")["key"].to_list() == values
    assert column(sorted(pq.read_table(folder).to_pylist(), key=lambda row: row["id"]), "key") == values
    theirs = hf.load_dataset(str(folder), cache_dir=str(tmp_path / "cache"))
    assert list(theirs) == ["train"] and sorted(column(theirs["train"])) == column(ds)


@pytest.mark.parametrize("options", [{}, {"max_shard_size": 40}, {"num_shards": 3, "num_proc": 2}])
def test_several_keys_keep_order_within_each_partition(tmp_path, options):
    ds = Dataset.from_list([{"test_set": n % 2, "id": n, "_b": "xyz"[n % 3]} for n in range(60)])
    ds.take(40).to_parquet(tmp_path, partition_by=["test_set", "_b"], **options)
    ds.skip(40).to_parquet(tmp_path, partition_by=["test_set", "_b"], mode="append", **options)
    assert list(load_dataset(str(tmp_path), split="train")) == list(ds.sort(["test_set", "_b", "id"]))
    chosen = load_dataset(str(tmp_path), split="train", filters=[("_b", "=", "x"), ("test_set", "=", 1)])
    assert column(chosen) == list(range(3, 60, 6))
    with pytest.raises(ValueError, match="partition_by="):
        ds.to_parquet(tmp_path, mode="append")
    with pytest.raises(SchemaError, match="'test_set' is"):
        ds.cast_column("test_set", Value("int8")).to_parquet(tmp_path, partition_by=["test_set", "_b"], mode="append")
    ds.to_parquet(tmp_path, num_shards=1)
    assert os.listdir(tmp_path) == ["train-00000-of-00001.parquet"]


def test_every_feature_and_no_rows(tmp_path, write):
    ds = varied(lazyset, write("a.png", png_bytes())).add_column("key", ["a", "a", "b"])
    ds.to_parquet(tmp_path / "plain", num_shards=1)
    ds.take(0).to_parquet(folder := tmp_path / "out", partition_by="key")
    [empty] = load_dataset(str(folder)).values()
    assert (len(empty), empty.features) == (0, ds.features)
    ds.to_parquet(folder, partition_by="key", mode="append")
    assert repr(load_dataset(str(folder), split="all").to_list()) == repr(
        load_dataset(str(tmp_path / "plain"), split="all").to_list()
    )


@pytest.mark.parametrize(("keys", "error"), [("idd", ColumnError), ("tags", SchemaError), (["id", "tags"], ValueError)])
def test_keys_that_cannot_be(tmp_path, keys, error):
    with pytest.raises(error):
        Dataset.from_dict({"id": [1], "tags": [[1]]}).to_parquet(tmp_path / "out", partition_by=keys)
    assert not os.listdir(tmp_path)


def test_thousands_of_partitions_need_few_files_and_little_memory(tmp_path):
    source = """
        import resource
        import pyarrow as pa
        from lazyset import Dataset

        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        ds = Dataset.from_list([{"id": n, "key": n % 2000, "text": "x" * 10**4} for n in range(8000)])
        before = pa.default_memory_pool().max_memory()
        ds.to_iterable_dataset().repeat(6).to_parquet("out", partition_by="key")
        assert pa.default_memory_pool().max_memory() - before < 240e6  # Half of the rows.
    """
    run_script(tmp_path, source)
    assert len(list(tmp_path.glob("out/*/*"))) == 2000
    assert column(load_dataset(str(tmp_path / "out/key=7"), split="train")) == [7, 2007, 4007, 6007] * 6
