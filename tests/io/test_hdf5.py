"""HDF5 files."""

import h5py
import numpy as np
import pytest
from helpers import load

from lazyset import Features, Value
from lazyset.errors import DatasetGenerationError

RAGGED = np.array([np.arange(2, dtype="i4"), np.arange(0, dtype="i4")], h5py.vlen_dtype("i4"))


@pytest.fixture
def hdf5(tmp_path):
    def create(members, name="a.h5"):
        with h5py.File(tmp_path / name, "w") as file:
            file.update(members)
        return str(tmp_path / name)

    return create


def test_it_reads_as_in_datasets(hdf5, same, streaming):
    numbers = np.arange(12).reshape(2, 3, 2)
    members = {
        **{kind: np.arange(2).astype(kind) for kind in ("i2", "u8", "f2", "f8", "bool", "c8", "S2")},
        "vector": numbers[:, 0],
        "matrix": numbers,
        "waves": numbers * 1j,
        "text": ["é", ""],
        "ragged": RAGGED,
        "group/b": [1, 2],
        "group/inner/a": [3, 4],
        "soft": h5py.SoftLink("/i2"),
        "none": np.ones((2, 0)),
        "record": np.array([(1, 0.5), (2, 1.5)], [("b", "i4"), ("a", "f4")]),
    }
    path = hdf5(members)
    same(lambda lib: load("hdf5", path, streaming, lib))
    same(lambda lib: load("hdf5", path, streaming, lib, features=lib.Features({"i2": lib.Value("float32")})))


@pytest.mark.parametrize(
    ("values", "row"),
    [
        (np.array([1.5], ">f4"), 1.5),
        ([["a", "b"]], ["a", "b"]),
        (np.array([b"a\0b"]), b"a\0b"),
        (np.ones((1,) * 7), [[[[[[1.0]]]]]]),
        (np.array([((2, 3), b"a")], [("b", "f4", (2,)), ("s", "S2")]), {"b": [2, 3], "s": b"a"}),
    ],
)
def test_what_datasets_cannot_read(hdf5, values, row):
    assert list(load("hdf5", hdf5({"x": values}))) == [{"x": row}]


def test_an_array_without_rows(hdf5):
    assert load("hdf5", hdf5({"x": np.ones((0, 2))}))[:] == {"x": []}


@pytest.mark.parametrize("other", [[1, 2, 3], 5, h5py.SoftLink("/absent"), h5py.SoftLink("/")])
def test_a_member_that_is_no_column_is_refused_unless_left_out(hdf5, other):
    path = hdf5({"a": [1, 2], "b": other})
    with pytest.raises(DatasetGenerationError, match=r"a\.h5"):
        load("hdf5", path)
    assert load("hdf5", path, features=Features(a=Value("int64")))[:] == {"a": [1, 2]}


def test_nothing_leads_outside_the_file(hdf5, write):
    other = hdf5({"x": [1]}, "other.h5")
    paths = [
        hdf5({"a": h5py.SoftLink("/g/out/x"), "g/out": h5py.ExternalLink(other, "/")}),
        hdf5({}, "b"),
        hdf5({}, "c"),
    ]
    with h5py.File(paths[1], "a") as stored, h5py.File(paths[2], "a") as virtual:
        stored.create_dataset("a", (4,), "u1", external=write("raw", "text"))
        layout = h5py.VirtualLayout((1,), "i8")
        layout[:] = h5py.VirtualSource(other, "x", (1,))
        virtual.create_virtual_dataset("a", layout)
    for path in paths:
        with pytest.raises(DatasetGenerationError, match="another file"):
            load("hdf5", path, features=Features(a=Value("int64")))


def test_other_content_is_refused(write):
    with pytest.raises(DatasetGenerationError, match=r"a\.h5"):
        load("hdf5", write("a.h5", "text"))
