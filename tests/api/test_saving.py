"""`save_to_disk` and `load_from_disk`: the folders of `datasets` both ways, embedded media, and faults."""

import json
import os
import shutil
import signal
import uuid
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from itertools import count
from pathlib import Path

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import assert_identical, column, load, png_bytes, run_script, zip_bytes

import lazyset
from lazyset import Dataset, DatasetDict, Features, Image, List, Map, Value, load_from_disk
from lazyset.errors import DatasetGenerationError, DataWarning, MediaError, OutsideFolderError

SAMPLE = Path(__file__).parents[1] / "samples" / "saved_v1"


def varied(lib, picture):
    features = lib.Features(
        id=lib.Value("int32"),
        seen=lib.Value("timestamp[us]"),
        label=lib.ClassLabel(names=["no", "yes"]),
        grid=lib.Array2D((None, 2), "float32"),
        extra=lib.Json(),
        image=lib.Image(decode=False),
        turns=lib.List({"text": lib.Value("large_string"), "image": lib.Image(decode=False)}),
    )
    columns = {
        "id": [1, 2, None],
        "seen": [datetime(2020, 1, 2, 3, 4, 5, 6), None, datetime(1960, 1, 1)],
        "label": [0, 1, None],
        "grid": [[[1, 2]], [[3, 4], [5, 6]], [[7, 8]]],
        "extra": [{"a": [1]}, [2, "b"], None],
        "image": [picture, png_bytes(3), None],
        "turns": [[{"text": "a", "image": None}, {"text": None, "image": picture}], [], None],
    }
    info = lib.DatasetInfo(description="Rows", license="mit", version="1.2.0", features=features)
    return lib.Dataset.from_dict(columns, info=info, split=lib.Split.TEST)


def ids(*numbers):
    return Dataset.from_dict({"id": numbers})


def tree(folder):
    return {str(path.relative_to(folder)): path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


STEPS = {
    "plain": lambda ds: ds,
    "shuffled": lambda ds: ds.shuffle(seed=1).select([2, 0]),
    "mapped": lambda ds: ds.map(lambda n: {"twice": n and n * 2}, input_columns="id"),
    "formatted": lambda ds: ds.with_format("numpy", columns=["id"], output_all_columns=True, dtype="float64"),
}


@pytest.mark.parametrize("step", STEPS)
def test_each_library_opens_what_the_other_saved(hf, write, tmp_path, step):
    picture = write("a.png", png_bytes())
    for lib in (lazyset, hf):
        STEPS[step](varied(lib, picture)).save_to_disk(tmp_path / lib.__name__, num_shards=2)
    os.remove(picture)
    assert sorted(os.listdir(tmp_path / "lazyset")) == sorted(os.listdir(tmp_path / "datasets"))

    def opened(lib, name):
        ds = lib.load_from_disk(tmp_path / name)
        return ds, ds.format, repr(ds.split), ds.description, ds.license, str(ds.version)

    for lib, name in ((lazyset, "lazyset"), (lazyset, "datasets"), (hf, "lazyset")):
        assert_identical(opened(lib, name), opened(hf, "datasets"))


def test_dicts_go_both_ways_with_the_info_of_a_load(hf, parquet, tmp_path):
    files = {"train": parquet({"id": [1, 2, 3]}), "dev": parquet({"id": [4]}, "dev.parquet")}
    for lib, other in ((lazyset, hf), (hf, lazyset)):
        lib.load_dataset("parquet", data_files=files).save_to_disk(tmp_path / lib.__name__, num_shards={"train": 2})
        back = other.DatasetDict.load_from_disk(tmp_path / lib.__name__)
        assert [(name, column(ds)) for name, ds in back.items()] == [("train", [1, 2, 3]), ("dev", [4])]
        assert (back["dev"].info.splits["train"].num_examples, back["dev"].builder_name) == (3, "parquet")


def test_parquet_carries_features_both_ways(hf, tmp_path):
    for lib, other in ((lazyset, hf), (hf, lazyset)):
        varied(lib, png_bytes()).to_parquet(path := str(tmp_path / f"{lib.__name__}.parquet"))
        assert_identical(load("parquet", path, lib=other), varied(other, png_bytes()))


def test_no_rows_and_more_shards_than_rows(hf, tmp_path):
    varied(hf, None).select([]).save_to_disk(tmp_path / "theirs")
    varied(lazyset, None).select([]).save_to_disk(tmp_path / "ours", num_proc=2)
    for ds in (*(load_from_disk(tmp_path / name) for name in ("theirs", "ours")), hf.load_from_disk(tmp_path / "ours")):
        assert (len(ds), ds.features.to_dict()) == (0, varied(hf, None).features.to_dict())
    ids(1, 2).save_to_disk(tmp_path / "few", num_shards=4)
    assert column(hf.load_from_disk(tmp_path / "few")) == column(load_from_disk(tmp_path / "few")) == [1, 2]
    Dataset.from_dict({}).save_to_disk(tmp_path / "nothing")
    assert load_from_disk(tmp_path / "nothing").shape == (0, 0)


def test_version_1_stays_readable():
    splits = load_from_disk(SAMPLE)
    train = splits["train"]
    assert json.loads((SAMPLE / "train/state.json").read_text())["_lazyset_version"] == 1
    assert_identical(train, varied(lazyset, None).remove_columns(["image", "turns"]))
    assert (splits["test"].format["type"], splits["test"][:]["id"].tolist()) == ("numpy", [7, 8])


def test_loading_maps_the_shards_and_keeps_the_fingerprint(numbers, tmp_path):
    numbers.save_to_disk(folder := tmp_path / "saved", max_shard_size="100kB")
    mapped, copied = load_from_disk(os.fsencode(folder)), Dataset.load_from_disk(folder, keep_in_memory=True)
    assert [file["filename"] for file in mapped.cache_files] == sorted(map(str, folder.glob("data-*-of-00005.arrow")))
    assert mapped._fingerprint == numbers._fingerprint
    assert mapped.to_dict() == numbers.to_dict()
    shutil.rmtree(folder)
    assert copied.to_dict() == numbers.to_dict()


@pytest.mark.parametrize(("sizes", "shards"), [({}, 2), ({"num_shards": 3}, 3), ({"max_shard_size": "100kB"}, 5)])
def test_workers_write_the_same_rows(numbers, tmp_path, sizes, shards):
    ds = numbers.filter("id % 7 > 0").map(lambda row: {"odd": row["id"] % 2 == 1}).shuffle(seed=0)
    ds.save_to_disk(tmp_path / "saved", num_proc=2, **sizes)
    assert len(list((tmp_path / "saved").glob("*.arrow"))) in (shards, shards - bool(sizes.get("max_shard_size")))
    assert load_from_disk(tmp_path / "saved").to_dict() == ds.to_dict()


def test_urls(s3, web):
    for url, options in ((f"memory://{uuid.uuid4().hex}", {}), (f"s3://bucket/{uuid.uuid4().hex}", s3[1])):
        for numbers in ((1, 2, 3), (4, 5)):
            splits = DatasetDict(train=ids(*numbers))
            splits.save_to_disk(url, num_shards={"train": len(numbers)}, storage_options=options)
            assert column(load_from_disk(url, storage_options=options)["train"]) == list(numbers)
        fs, path = fsspec.url_to_fs(url, **options)
        assert len(fs.find(path)) == 5
    for name, content in tree(SAMPLE).items():
        web.put(f"saved/{name}", content or b"")
    assert len(load_from_disk(f"{web.url}/saved")["train"]) == 3


@pytest.mark.parametrize("num_proc", [None, 2])
def test_shards_are_sized_after_embedding(write, tmp_path, num_proc):
    paths = [write(f"{n}.png", bytes([n]) * 10_000) for n in range(8)]
    ds = Dataset.from_dict({"image": paths}).cast_column("image", Image(decode=False))
    ds.save_to_disk(tmp_path / "saved", max_shard_size=25_000, num_proc=num_proc)
    ds.to_parquet(tmp_path / "out", max_shard_size=25_000, num_proc=num_proc)
    expected = [{"bytes": bytes([n]) * 10_000, "path": f"{n}.png"} for n in range(8)]
    assert len(load_from_disk(tmp_path / "saved").cache_files) == len(os.listdir(tmp_path / "out")) == 4
    assert column(load_from_disk(tmp_path / "saved"), "image") == expected
    assert pq.read_table(tmp_path / "out")["image"].to_pylist() == expected


def test_media_are_embedded_at_any_depth_a_few_at_a_time(write, web, tmp_path, monkeypatch, streaming):
    monkeypatch.setattr("lazyset.io.embedding.BATCH_BYTES", 2)
    a, b, link = write("a.png", "A"), write("b.png", "B"), web.put("c.png", b"C")
    zipped = f"zip://in/z.png::{write('all.zip', zip_bytes({'in/z.png': 'Z'}))}"
    image = Image(decode=False)
    features = Features(pair=List(image, 2), named=Map(Value("string"), image), deep={"all": List(List(image))})

    def rows(a, b, link, zipped):
        return [
            {"pair": [a, b], "named": [("k", b)], "deep": None},
            {"pair": None, "named": None, "deep": {"all": [[], None, [zipped, None, link]]}},
            {"pair": [None, a], "named": [], "deep": {"all": [[b]]}},
        ] * 2

    ds = Dataset.from_list(rows(a, b, link, zipped), features)
    (ds.to_iterable_dataset() if streaming else ds).to_parquet(tmp_path / "out.parquet")
    ds.save_to_disk(tmp_path / "saved")
    stored = [(b"A", "a.png"), (b"B", "b.png"), (None, link), (b"Z", "z.png")]
    expected = rows(*({"bytes": content, "path": path} for content, path in stored))
    assert list(load("parquet", str(tmp_path / "out.parquet"))) == list(load_from_disk(tmp_path / "saved")) == expected
    assert not web.requests


def test_remote_data_cannot_have_a_local_file_embedded(web, write, tmp_path):
    schema = Features(image=Image()).arrow_schema
    pq.write_table(pa.table({"image": [{"path": write("private.png", "P")}]}, schema), tmp_path / "a.parquet")
    remote = load("parquet", web.put("a.parquet", (tmp_path / "a.parquet").read_bytes()))
    for export in (remote.save_to_disk, remote.to_parquet):
        with pytest.raises(MediaError, match="cast_column"):
            export(tmp_path / "out")
    remote.cast_column("image", Image()).save_to_disk(tmp_path / "out")
    assert load_from_disk(tmp_path / "out").to_dict()["image"] == [{"bytes": b"P", "path": "private.png"}]


def test_a_save_replaces_the_last_one_and_nothing_else(write, tmp_path):
    folder = tmp_path / "saved"
    ids(1, 2, 3).save_to_disk(folder, num_shards=3)
    write("saved/notes.txt", write("saved/data.arrow", "mine"))
    earlier = load_from_disk(folder)
    ids(4).save_to_disk(folder)
    mine = {"data.arrow", "notes.txt"}
    assert tree(folder).keys() == mine | {"data-00000-of-00001.arrow", "dataset_info.json", "state.json"}
    assert (column(earlier), column(load_from_disk(folder))) == ([1, 2, 3], [4])
    DatasetDict(train=ids(5)).save_to_disk(folder)
    assert set(os.listdir(folder)) == mine | {"dataset_dict.json", "train"}
    ids(6).save_to_disk(folder)
    assert column(load_from_disk(folder)) == [6]
    assert not (folder / "dataset_dict.json").exists()


def test_saving_over_itself_is_refused(tmp_path):
    DatasetDict(a=ids(1), b=ids(2)).save_to_disk(folder := tmp_path / "saved")
    (tmp_path / "link").symlink_to(folder)
    splits, before = load_from_disk(folder), tree(folder)
    for rows, path in (
        (splits, tmp_path / "link"),
        (DatasetDict(a=splits["b"], b=splits["a"]), folder),
        (splits["a"].map(lambda row: {"id": 0}), f"{folder}/a/"),
    ):
        with pytest.raises(PermissionError, match="keep_in_memory"):
            rows.save_to_disk(path)
    assert tree(folder) == before
    load_from_disk(folder, keep_in_memory=True).save_to_disk(folder)


@pytest.mark.parametrize(
    ("save", "error"),
    [
        (lambda path: ids(1).save_to_disk(path, "1MB", 2), ValueError),
        (lambda path: ids(1).save_to_disk(path, num_shards=0), ValueError),
        (lambda path: ids(1).with_transform(dict).save_to_disk(path), TypeError),
        (lambda path: DatasetDict(a=ids(1)).save_to_disk(path, num_shards=2), ValueError),
        (lambda path: DatasetDict(a=ids(1)).save_to_disk(path, num_shards={"b": 2}), ValueError),
        (lambda path: DatasetDict(a=ids(1).to_iterable_dataset()).save_to_disk(path), TypeError),
        (lambda path: DatasetDict({"../a": ids(1)}).save_to_disk(path), OutsideFolderError),
        (lambda path: DatasetDict({"": ids(1)}).save_to_disk(path), ValueError),
        (lambda path: Dataset.from_dict({"i": [f"{path}.png"]}, Features(i=Image())).save_to_disk(path), OSError),
    ],
)
def test_a_refused_save_leaves_nothing(tmp_path, save, error):
    with pytest.raises(error):
        save(tmp_path / "saved")
    assert not os.listdir(tmp_path)


def test_folders_that_hold_something_else(tmp_path):
    for opener, path, words in (
        (load_from_disk, tmp_path / "absent", "no folder"),
        (load_from_disk, tmp_path, "load_dataset"),
        (Dataset.load_from_disk, SAMPLE, "a DatasetDict"),
        (DatasetDict.load_from_disk, SAMPLE / "train", "a Dataset"),
    ):
        with pytest.raises(FileNotFoundError, match=words):
            opener(path)


@pytest.mark.parametrize(
    ("name", "changes", "error"),
    [
        ("train/state.json", {"_data_files": [{"filename": "../test/data-00000-of-00001.arrow"}]}, OutsideFolderError),
        ("train/state.json", {"_data_files": [{"filename": f"{SAMPLE}/test/state.json"}]}, OutsideFolderError),
        ("train/state.json", {"_data_files": [{"filename": "memory://a.arrow"}]}, OutsideFolderError),
        ("train/state.json", {"_data_files": [{"filename": "gone.arrow"}]}, FileNotFoundError),
        ("train/state.json", {"_data_files": [{"filename": "state.json"}]}, DatasetGenerationError),
        ("train/state.json", {"_data_files": 3}, DatasetGenerationError),
        ("train/state.json", {"_lazyset_version": 2}, DatasetGenerationError),
        ("dataset_dict.json", {"splits": ["../saved/train"]}, OutsideFolderError),
    ],
)
def test_damaged_folders(tmp_path, name, changes, error):
    edit(shutil.copytree(SAMPLE, tmp_path / "saved") / name, **changes)
    with pytest.raises(error, match="saved"):
        load_from_disk(tmp_path / "saved")


@pytest.mark.parametrize(("kind", "options"), [("tensorflow", {}), ("custom", {"transform": "print"})])
def test_a_format_that_cannot_be_set_is_left_out(tmp_path, kind, options):
    ids(1).save_to_disk(tmp_path)
    edit(tmp_path / "state.json", _format_type=kind, _format_kwargs=options)
    with pytest.warns(DataWarning, match=kind):
        assert load_from_disk(tmp_path)[0] == {"id": 1}


@pytest.mark.parametrize("num_proc", [None, 2])
def test_a_failing_deferred_function_leaves_the_last_save(numbers, tmp_path, num_proc):
    DatasetDict(train=ids(1), test=ids(2)).save_to_disk(tmp_path / "saved")
    before = tree(tmp_path)
    splits = DatasetDict(train=numbers, test=numbers.map(lambda row: {"x": 1 / (row["id"] - 15_000)}))
    for name in ("saved", "new"):
        with pytest.raises(ZeroDivisionError):
            splits.save_to_disk(tmp_path / name, num_proc=num_proc)
    assert tree(tmp_path) == before


FULL_DISK = """
import resource, signal, sys, lazyset
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
ds = lazyset.Dataset.from_dict({"id": range(50_000)})
resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
for path, num_proc in (("out/saved", None), ("out/saved", 2), ("out/new", None)):
    try:
        lazyset.DatasetDict(train=ds.take(5), test=ds).save_to_disk(path, num_proc=num_proc)
    except OSError:
        continue
    sys.exit("A save did not fail.")
"""


def test_a_full_disk_leaves_the_last_save(tmp_path):
    DatasetDict(train=ids(1), test=ids(2)).save_to_disk(tmp_path / "out/saved")
    before = tree(tmp_path / "out")
    run_script(tmp_path, FULL_DISK)
    assert tree(tmp_path / "out") == before


def killed_at(step, save):
    """Whether a child that saves got as far as that many changes to the disk, and was killed just before the next."""
    if (child := os.fork()) == 0:
        steps = count()

        def fatal(change):
            return lambda *args, **kwargs: (
                os.kill(os.getpid(), signal.SIGKILL) if next(steps) == step else change(*args, **kwargs)
            )

        try:
            os.rename, os.replace, os.remove = map(fatal, (os.rename, os.replace, os.remove))
            save()
            os._exit(0)
        finally:
            os._exit(1)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (0, -signal.SIGKILL)
    return bool(status)


@pytest.mark.parametrize("earlier", [True, False])
def test_a_kill_at_any_step_leaves_one_save_whole(hf, tmp_path, earlier):
    old, new = {"train": [1, 2], "test": [3]}, {"train": [4, 5], "test": [6]}

    def save(rows, folder):
        splits = DatasetDict({name: ids(*own) for name, own in rows.items()})
        splits.save_to_disk(folder, num_shards={"train": 2})

    def read(lib, folder):
        return {name: column(ds) for name, ds in lib.load_from_disk(folder).items()}

    for step in count():
        folder = tmp_path / str(step) / "saved"
        if earlier:
            save(old, folder)
        if not killed_at(step, lambda folder=folder: save(new, folder)):
            break
        if earlier:
            assert read(lazyset, folder) == (new if step else old)
            assert not (folder / "dataset_dict.json").exists() or read(hf, folder) in (old, new)
            assert killed_at(0, lambda folder=folder: save(old, folder))
            assert read(lazyset, folder) == (new if step else old)
        else:
            assert not folder.exists()
        save(old, folder)
        assert read(lazyset, folder) == old
        assert not list(folder.parent.rglob("*.draft"))
    assert step > 8
    assert read(hf, folder) == new


def test_saves_to_one_folder_at_the_same_time_do_not_mix(tmp_path):
    def save(n):
        ids(n, n, n).save_to_disk(tmp_path / "saved", num_shards=n % 3 + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(save, range(24)))
    back = load_from_disk(tmp_path / "saved")
    assert column(back) == [back[0]["id"]] * 3
    assert len(tree(tmp_path)) == 3 + len(back.cache_files)
