"""Lance datasets."""

import shutil
import uuid

import fsspec
import lance
import pyarrow as pa
import pytest
from helpers import column, load, read_in_legs

from lazyset import load_dataset
from lazyset.errors import DatasetGenerationError

KEPT = [n for n in range(30) if n % 7]


@pytest.fixture(params=[True, False], ids=["names that count down", "names that count up"])
def path(tmp_path, request):
    table = pa.table({"id": range(30), "a b": [[0.5]] * 30})
    where = str(tmp_path / "train.lance")
    lance.write_dataset(table, where, max_rows_per_file=12, enable_v2_manifest_paths=request.param).delete("id % 7 = 0")
    return where


def test_versions(path, streaming):
    assert column(load_dataset(path, split="train", streaming=streaming)) == KEPT
    assert column(load("lance", path, streaming, version=1)) == list(range(30))
    with pytest.raises(DatasetGenerationError, match=r"no version 3.*from 1 to 2"):
        load("lance", path, streaming, version=3)


def test_a_stream_keeps_its_version(path):
    stream = load("lance", path, True)
    lance.dataset(path).delete("id > 1")
    assert column(stream) == KEPT
    assert column(load("lance", path)) == [1]


def test_resuming_here_and_remotely(path):
    fsspec.filesystem("memory").put(path, remote := f"memory://{uuid.uuid4().hex}.lance", recursive=True)
    for source in (path, remote):
        assert (
            column(read_in_legs(lambda source=source: load_dataset(source, split="train", streaming=True), 4)) == KEPT
        )
        assert column(load_dataset(source, split="train", version=1)) == list(range(30))


@pytest.mark.filterwarnings("error::lazyset.errors.DataWarning")
def test_datasets_in_a_folder_are_splits(path, tmp_path):
    lance.write_dataset(pa.table({"id": [1]}), tmp_path / "test.lance")
    assert load_dataset(str(tmp_path)).num_rows == {"train": len(KEPT), "test": 1}


def test_blobs_are_bytes(tmp_path, streaming):
    blobs = [b"xy", None, b"z" * 5_000_000]
    lance.write_dataset(pa.table({"id": lance.blob_array(blobs)}), tmp_path / "a", data_storage_version="2.2")
    assert column(load_dataset(tmp_path / "a", split="train", streaming=streaming)) == blobs


def test_nothing_outside_the_folder_is_read(path, tmp_path, write):
    lance.dataset(path).shallow_clone(str(tmp_path / "clone"), 1)
    table = pa.table({"id": lance.blob_array([f"file://{write('other', 'text')}"])})
    lance.write_dataset(table, tmp_path / "blobs", data_storage_version="2.2", allow_external_blob_outside_bases=True)
    for name in ("clone", "blobs"):
        with pytest.raises(DatasetGenerationError, match="outside the folder"):
            load_dataset(tmp_path / name)


def test_a_part_of_a_dataset_is_refused(path):
    with pytest.raises(DatasetGenerationError, match="_versions"):
        load("lance", f"{path}/data/*.lance")
    shutil.rmtree(f"{path}/data")
    with pytest.raises(DatasetGenerationError, match="fragment 0"):
        load_dataset(path)


@pytest.mark.parametrize("pattern", ["", "*/*.lance", "*/*.lance/", "**/*.lance"])
def test_a_glob_takes_datasets_with_their_partition_folders(tmp_path, streaming, pattern):
    for year in (1, 2):
        where = str(tmp_path / f"set/year={year}/rows.lance")
        lance.write_dataset(pa.table({"id": [0, year * 10]}), where).delete("id = 0")
    fsspec.filesystem("memory").put(str(tmp_path / "set"), remote := f"memory://{uuid.uuid4().hex}", recursive=True)
    for folder in (tmp_path / "set", remote):
        rows = load_dataset(f"{folder}/{pattern}", split="train", streaming=streaming)
        assert list(rows) == [{"id": 10, "year": 1}, {"id": 20, "year": 2}]


def test_datasets_in_a_folder_called_data_are_splits(tmp_path, streaming):
    for number, split in enumerate(["train", "test"]):
        lance.write_dataset(pa.table({"id": [number]}), str(tmp_path / f"set/data/{split}.lance"))
    splits = load_dataset(tmp_path / "set", streaming=streaming)
    assert {split: column(rows) for split, rows in splits.items()} == {"train": [0], "test": [1]}
