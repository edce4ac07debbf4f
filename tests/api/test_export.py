import io
import os

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import column, load

import lazyset
from lazyset import ClassLabel, Dataset
from lazyset.errors import SourceChangedError
from lazyset.utils.py_utils import convert_file_size_to_int


def labelled(lib):
    data = {"s": ["a", None], "l": [[1], []], "y": [0, 1], "d": [{"k": [b"x"]}, None]}
    return lib.Dataset.from_dict(data).cast_column("y", lib.ClassLabel(names=["no", "yes"]))


def test_parquet_carries_features_both_ways(hf, same, tmp_path):
    labelled(lazyset).to_parquet(tmp_path / "ours.parquet")
    labelled(hf).to_parquet(tmp_path / "theirs.parquet")
    for name in ("ours", "theirs"):
        read = same(lambda lib: load("parquet", str(tmp_path / f"{name}.parquet"), lib=lib))  # noqa: B023
        assert read.features == labelled(lazyset).features


def test_exports_in_memory(same):
    same(lambda lib: [labelled(lib).to_dict(), labelled(lib).to_list(), labelled(lib).to_pandas()])
    same(lambda lib: list(labelled(lib).to_pandas(batch_size=1, batched=True)))
    same(lambda lib: [labelled(lib).data.table, labelled(lib).data["s"], labelled(lib).data.to_pydict()])


def test_nbytes_is_that_of_the_datasets_own_rows(same, numbers):
    same(lambda lib: lib.Dataset.from_dict({"a": range(1003), "text": ["x" * 100] * 1003}).data.nbytes)
    part = numbers.shuffle(seed=0).take(5000)
    assert part.data.nbytes == pa.table(part[:]).nbytes


@pytest.mark.parametrize(("text", "size"), [("300MB", 300_000_000), ("1KiB", 1024), ("8Kb", 1000), (5, 5)])
def test_sizes(text, size):
    assert convert_file_size_to_int(text) == size


@pytest.mark.parametrize("options", [{"max_shard_size": "100KB"}, {"num_shards": 5}])
def test_shards_concatenate_to_the_original_and_replace_older_ones(numbers, tmp_path, options):
    folder, ds = tmp_path / "out", numbers.shuffle(seed=0)
    ds.to_parquet(folder, num_shards=9)
    assert ds.to_parquet(folder, **options) == ds.data.nbytes
    assert sorted(os.listdir(folder)) == [f"train-0000{n}-of-00005.parquet" for n in range(5)]
    assert all(pq.read_table(path).nbytes <= 102_000 for path in folder.iterdir())
    assert lazyset.load_dataset(str(folder))["train"][:] == ds[:]


def test_no_rows_and_open_files(numbers):
    buffer = io.BytesIO()
    numbers.take(0).to_parquet(buffer, compression="zstd")
    assert pq.read_table(buffer).schema.types == [pa.int64(), pa.string()]


@pytest.mark.parametrize("options", [{}, {"num_shards": 2}])
def test_a_failed_export_leaves_the_previous_one(numbers, tmp_path, options):
    def listing():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    numbers.take(3).to_parquet(tmp_path / "out", **options)
    before = listing()
    with pytest.raises(ValueError, match="15000"):
        numbers.cast_column("id", ClassLabel(15_000)).to_parquet(tmp_path / "out", **options)
    assert listing() == before


def test_exporting_over_the_source_keeps_the_dataset_readable(numbers, tmp_path):
    numbers.select_columns("id").take(2).to_parquet(tmp_path / "rows.parquet")
    assert numbers[-1] == {"id": 19_999, "text": "row 19999"}
    assert column(load("parquet", str(tmp_path / "rows.parquet"))) == [0, 1]


def test_a_source_that_changed_or_vanished_is_named(parquet, streaming):
    ds = load("parquet", path := parquet({"id": [1]}), streaming)
    kept = load("parquet", path, keep_in_memory=True)
    parquet({"id": [1, 2]})
    with pytest.raises(SourceChangedError, match=r"rows.parquet' changed"):
        list(ds)
    os.remove(path)
    with pytest.raises(SourceChangedError, match=r"rows.parquet' vanished"):
        list(ds)
    assert column(kept) == [1]


def test_a_struct_without_fields_is_written_as_json(tmp_path):
    rows = [{"d": {}, "tools": [{"name": "clock", "properties": {}}]}, {"d": None, "tools": []}]
    Dataset.from_list(rows).to_parquet(path := str(tmp_path / "x.parquet"))
    assert list(Dataset.from_parquet(path)) == rows


def test_parquet_keeps_a_dictionary_only_for_columns_that_repeat(tmp_path):
    count = 20_000
    rows = {"id": range(count), "label": [n % 3 for n in range(count)], "tags": [["a"]] * count}
    Dataset.from_dict(rows).to_parquet(path := tmp_path / "rows.parquet")
    group = pq.read_metadata(path).row_group(0)
    assert [group.column(n).has_dictionary_page for n in range(3)] == [False, True, True]
    assert pq.read_table(path).to_pydict() == rows | {"id": list(range(count))}
