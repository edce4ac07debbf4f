import gzip
import io
import pickle
import tarfile

import numpy as np
import pytest
from helpers import column, load, png_bytes, read_in_legs, tar_bytes

from lazyset import ClassLabel, Features, Image, SchemaError, Value
from lazyset.errors import DatasetGenerationError
from lazyset.io import schema_rule


def test_members_are_united_across_samples_and_shards(write, streaming):
    first = {"a.1.png": png_bytes(1), "a.json": b'{"n": 1}', "b.1.png": png_bytes(2), "b.2.PNG": png_bytes(3)}
    files = [write("0.tar", tar_bytes(first)), write("1.tar.gz", gzip.compress(tar_bytes({"d/c.cls": b"7\n"})))]
    ds = load("webdataset", files, streaming)
    assert ds.column_names == ["__key__", "__url__", "1.png", "json", "2.PNG", "cls"]
    assert ds.features["2.PNG"] == Image()
    found = [(row["__key__"], row["2.PNG"] and row["2.PNG"].width, row["json"], row["cls"]) for row in ds]
    assert found == [("a", None, {"n": 1}, None), ("b", 3, None, None), ("d/c", None, None, 7)]
    assert column(ds, "__url__") == [files[0], files[0], files[1]]


@pytest.mark.parametrize("late", ["cls", "bin"])
def test_a_member_beyond_the_survey_is_an_error(write, monkeypatch, late):
    monkeypatch.setattr(schema_rule, "SURVEY_BYTES", 1000)
    path = write("a.tar", tar_bytes({f"{n}.txt": b"x" for n in range(5000)} | {f"4999.{late}": b"7"}))
    with pytest.raises(SchemaError, match=f"a.tar', row 4999, column '{late}'"):
        list(load("webdataset", path, True))
    assert load("webdataset", path)[-1][late] in (7, b"7")


def test_declared_features_select_and_type(write, streaming):
    path = write("a.tar", tar_bytes({"a.cls": b"1", "a.png": png_bytes(), "a.caption": "é".encode(), "a.txt": b"x"}))
    features = Features(cls=ClassLabel(2), png=Value("binary"), caption=Value("string"), absent=Image())
    assert list(load("webdataset", path, streaming, features=features)) == [
        {"cls": 1, "png": png_bytes(), "caption": "é", "absent": None}
    ]


def test_arrays_decode_and_pickles_never_do(write):
    array, objects = io.BytesIO(), io.BytesIO()
    np.save(array, np.eye(2))
    np.save(objects, np.array([None]))
    members = {"a.npy": array.getvalue(), "a.pickle": pickle.dumps(1), "a.pth": b"x", "a.txt.gz": gzip.compress(b"hi")}
    row = load("webdataset", write("a.tar", tar_bytes(members)))[0]
    assert (row["npy"], row["pickle"], row["pth"], row["txt.gz"]) == ([[1, 0], [0, 1]], pickle.dumps(1), b"x", "hi")
    with pytest.raises(DatasetGenerationError, match=r"a\.npy"):
        load("webdataset", write("b.tar", tar_bytes({"a.npy": objects.getvalue()})))


@pytest.mark.parametrize("format", [tarfile.PAX_FORMAT, tarfile.GNU_FORMAT, tarfile.USTAR_FORMAT])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_long_names_and_resuming_in_every_tar_format(write, format, pack):
    keys = [f"{'folder/' * 15}é{n}" for n in range(120)]
    members = {
        f"{key}.{suffix}": bytes([n]) * size
        for n, key in enumerate(keys)
        for suffix, size in (("bin", 20_001), ("x", n))
    }
    path = write("a.tar", pack(tar_bytes(members, format)))
    rows = read_in_legs(lambda: load("webdataset", path, True), 25)
    assert [(row["__key__"], row["bin"][-1], len(row["x"])) for row in rows] == [
        (key, n, n) for n, key in enumerate(keys)
    ]
    assert [len(row["x"]) for row in load("webdataset", path, True).select_columns("x")] == list(range(120))


@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_archives_joined_end_to_end(write, pack):
    archive = tar_bytes({f"{n}.bin": bytes(100_000) for n in range(3)})
    path = write("a.tar", pack(archive * 3))
    rows = read_in_legs(lambda: load("webdataset", path, True), 1)
    assert column(rows, "__key__") == column(load("webdataset", path), "__key__") == list("012" * 3)


WHOLE = tar_bytes({"a.bin": bytes(3000), "b.bin": bytes(3000)}, tarfile.GNU_FORMAT)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (WHOLE[:5000], "cut off"),
        (WHOLE[:3584], "cut off"),
        (WHOLE[:3584] + b"X" + WHOLE[3585:], "after sample 'a': a header is damaged"),
        (b"not a tar" * 100, "not a tar"),
        (tar_bytes([("a.txt", b"1"), ("a.txt", b"2")]), "two members named 'a.txt'"),
        (tar_bytes({"a.json": b"{"}), "member 'a.json'"),
        (tar_bytes({"a.txt": b"a", "b.txt": b"b", "a.cls": b"1", "b.cls": b"2"}), "sample 'a'.*--sort=name"),
        (WHOLE + WHOLE[:100], "cut off"),
    ],
    ids=range(8),
)
def test_damage_is_named(write, streaming, content, message):
    with pytest.raises(DatasetGenerationError, match=f"bad.tar', .*{message}"):
        list(load("webdataset", write("bad.tar", content), streaming))
