import csv
import datetime as dt
import gzip
import inspect
import io
import json
import os
import sqlite3
import uuid
import zipfile
from decimal import Decimal

import fsspec
import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from helpers import load, run_script
from hypothesis import given
from hypothesis import strategies as st

from lazyset import ClassLabel, Dataset, Features, Image, Json, List, Value
from lazyset.errors import CastError, ColumnError, SchemaError

PLAIN = {"n": [1, 2, 3], "s": ['é "雪" 🌿', "a,b\nc\\", "x"], "f": [1.0, 0.25, None], "b": [True, False, None]}
MOMENTS = [1, -(10**9), None, 2 * 10**9]
COLUMNS = {
    "int64": pa.array([2**63 - 1, None, -(2**63), 2**53 + 1]),
    "uint64": pa.array([2**64 - 1, None, 0], pa.uint64()),
    "float64": pa.array([0.1 + 0.2, 5e-324, 1e-20, 1.7976931348623157e308, 1e15, 3.0, -0.0, None]),
    "not finite": pa.array([float("nan"), float("inf"), -float("inf"), 1.5, None]),
    "float32": pa.array([0.1, 3.4028234e38, 1e-45, None], pa.float32()),
    "float32 rounded twice": pa.array(np.array([0x15AE43FD, 0x15AE43FE], np.uint32).view(np.float32)),
    "float16": pa.array(np.array([0.1, 2, np.inf], np.float16)),
    "bool": pa.array([True, None, False]),
    "null": pa.nulls(2),
    "string": pa.array(["", None, " ", "NA", "null", '"', "\\", "a\r\nb", "\0\x1f\x7f", "é\u2028🌿", "007", "a;b"]),
    "bytes": pa.array([b"", None, "é\n".encode()]),
    "fixed bytes": pa.array([b"ab", None], pa.binary(2)),
    "uuid": pa.array([uuid.UUID(int=7).bytes, None], pa.uuid()),
    "decimal": pa.array([Decimal("12345678901234567890.123456789"), Decimal("1e-9"), None], pa.decimal128(38, 9)),
    "decimal256": pa.array([Decimal(10**60 + 1), None], pa.decimal256(70, 0)),
    "date32": pa.array([dt.date(1, 1, 1), None, dt.date(9999, 12, 31)]),
    "date64": pa.array([dt.date(2020, 1, 2), None], pa.date64()),
    **{
        f"{unit} {zone}": pa.array(MOMENTS, pa.timestamp(unit, zone))
        for unit in ("s", "ms", "us", "ns")
        for zone in (None, "Europe/Amsterdam", "+05:30")
    },
    "list": pa.array([list(range(2000)), [], None, [None, 2**60]]),
    "fixed list": pa.array([[1.0, float("nan")], None], pa.list_(pa.float32(), 2)),
    "struct": pa.array([{"a": ['"', None], 'k"é': {"t": dt.datetime(2020, 1, 2, 3)}}, None, {"a": None}]),
    "empty struct": pa.array([{}, None], pa.struct([])),
    "map": pa.array([[("a", 1), ("a", None)], [], None], pa.map_(pa.string(), pa.int64())),
    "json": pa.array(['{"a":[1,"é"]}', '"text"', '""', "1", None], pa.json_()),
}


@pytest.fixture
def make(streaming):
    def dataset(columns):
        ds = Dataset(pa.table(columns))
        return ds.to_iterable_dataset() if streaming else ds

    return dataset


def written(ds, kind, **options):
    file = io.BytesIO()
    assert getattr(ds, f"to_{kind}")(file, **options) == file.tell()
    return file.getvalue()


def stored(ds):
    """Unlike `==`, it tells NaN from None, and has nanoseconds."""
    return repr(ds.data.table.to_pylist())


@pytest.mark.parametrize("cls", ["Dataset", "IterableDataset"])
@pytest.mark.parametrize("method", ["to_json", "to_csv", "to_sql", "to_polars"])
def test_signatures(same, cls, method):
    def parameters(lib):
        found = inspect.signature(getattr(getattr(lib, cls), method)).parameters.values()
        return [(p.name, repr(p.default)) for p in found if p.kind is not p.KEYWORD_ONLY]

    same(parameters)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"force_ascii": False, "batch_size": 2},
        {"lines": False},
        {"lines": False, "indent": 2},
        *({"orient": orient} for orient in ("values", "split", "index")),
        {"double_precision": 1, "index": False},
    ],
    ids=str,
)
def test_json_is_that_of_datasets(same, options):
    columns = PLAIN | {"f": [1.0, 2.71, None], "l": [[{"k": 1}, None], [{"k": 2}], None]}
    same(lambda lib: written(lib.Dataset.from_dict(columns), "json", **options))


@pytest.mark.parametrize("options", [{"date_format": "epoch"}, {"date_unit": "s"}], ids=str)
def test_epoch_times_are_those_of_datasets(same, options):
    columns = {"t": [dt.datetime(2020, 1, 2, 3, 4, 5, 678901), None], "d": [dt.date(2020, 1, 2), None]}
    same(lambda lib: written(lib.Dataset.from_dict(columns), "json", **options))


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"batch_size": 2, "sep": "\t"},
        {"sep": "§", "lineterminator": "\r\n", "quotechar": "'"},
        {"header": False, "columns": ["s", "n"]},
        {"header": ["a", "b,", "c", "d"], "na_rep": "?"},
        {"index": True},
        {"index": True, "index_label": "row"},
        {"quoting": csv.QUOTE_ALL, "na_rep": "-"},
        {"quoting": csv.QUOTE_NONNUMERIC, "columns": ["n", "s"]},
        {"quoting": csv.QUOTE_NONE, "escapechar": "\\", "quotechar": None},
        {"float_format": "%.3f", "decimal": ",", "sep": ";"},
    ],
    ids=str,
)
def test_csv_is_that_of_datasets(same, options):
    same(lambda lib: written(lib.Dataset.from_dict(PLAIN), "csv", **options))


@pytest.mark.parametrize("kind", ["json", "csv"])
@pytest.mark.parametrize("name", COLUMNS)
def test_values_load_back_equal(name, kind, tmp_path):
    ds = Dataset(pa.table({"id": range(len(COLUMNS[name])), "x": COLUMNS[name]}))
    for batch_size in (None, 1):
        getattr(ds, f"to_{kind}")(path := str(tmp_path / f"{batch_size}.{kind}"), batch_size)
        assert stored(load(kind, path, features=ds.features)) == stored(ds)


@pytest.mark.parametrize("name", COLUMNS)
@pytest.mark.parametrize("options", [{}, {"indent": 1}, {"orient": "split", "index": True}, {"orient": "index"}])
def test_json_is_valid_across_batches(name, options):
    ds = Dataset(pa.table({"x": COLUMNS[name]}))
    whole, batched = (written(ds, "json", lines=False, batch_size=size, **options) for size in (None, 2))
    assert whole == batched and whole.isascii()
    json.loads(whole, parse_constant=pytest.fail)


@given(st.lists(st.none() | st.text(), min_size=1), st.booleans())
def test_any_text_is_escaped(texts, force_ascii):
    ds = Dataset.from_dict({"s": texts, "n": [0] * len(texts)})
    assert json.loads(written(ds, "json", lines=False, force_ascii=force_ascii, batch_size=3)) == ds.to_list()
    for dialect in ({}, {"escapechar": "\\", "doublequote": False}, {"escapechar": "\\", "quoting": csv.QUOTE_NONE}):
        lines = io.StringIO(written(ds, "csv", header=False, batch_size=3, **dialect).decode(), newline="")
        assert [row[0] for row in csv.reader(lines, **dialect)] == [text or "" for text in texts]


def test_times_durations_and_json_with_line_ends(make):
    ds = make(
        {"t": [dt.time(1, 2, 3, 4)], "d": pa.array([5], pa.duration("ns")), "j": pa.array(["[1,\n2]"], pa.json_())}
    )
    assert written(ds, "json") == b'{"t":"01:02:03.000004","d":5,"j":[1,2]}\n'
    assert written(ds, "csv") == b't,d,j\n01:02:03.000004,5,"[1,2]"\n'


def test_bytes_that_are_not_text_need_base64(make):
    ds = make({"raw": [b"\xff\0"]})
    with pytest.raises(SchemaError, match=r"'raw'.*base64"):
        written(ds, "json")
    assert written(ds, "json", binary_format="base64") == b'{"raw":"/wA="}\n'
    assert written(ds, "csv", binary_format="base64") == b"raw\n/wA=\n"


def test_a_year_that_text_cannot_hold(make):
    with pytest.raises(SchemaError, match=r"'t'.*year"):
        written(make({"t": pa.array([10**12], pa.timestamp("s"))}), "csv")


@pytest.mark.parametrize("kind", ["json", "csv"])
def test_labels_media_and_nested_json_load_back(kind, tmp_path):
    features = Features({"y": ClassLabel(names=["a", "b"]), "image": Image(decode=False), "j": List(Json())})
    ds = Dataset.from_dict({"y": [1, 0], "image": ["/a.png", None], "j": [[1, {"k": "v"}], None]}, features=features)
    getattr(ds, f"to_{kind}")(path := str(tmp_path / f"rows.{kind}"))
    assert stored(load(kind, path, features=features)) == stored(ds)


@pytest.mark.parametrize("streaming", [False, True])
@pytest.mark.parametrize("kind", ["json", "csv"])
@pytest.mark.parametrize(("unit", "per_second"), [("s", 1), ("ms", 10**3), ("us", 10**6), ("ns", 10**9)])
def test_times_and_durations_load_back(kind, unit, per_second, streaming, tmp_path):
    time = pa.time32(unit) if per_second <= 1000 else pa.time64(unit)
    times = pa.array([0, 86_400 * per_second - 1, None, 1], time)
    durations = pa.array([0, -5, None, 2**63 - 1], pa.duration(unit))
    lists = {name: pa.ListArray.from_arrays([0, 2, 2, 3, 4], own) for name, own in (("ts", times), ("ds", durations))}
    ds = Dataset(pa.table({"t": times, "d": durations, **lists}))
    getattr(ds, f"to_{kind}")(path := str(tmp_path / f"rows.{kind}"))
    loaded = load(kind, path, streaming, features=ds.features)
    assert next(loaded.with_format("arrow").iter(4)).equals(ds.with_format("arrow")[:])


@pytest.mark.parametrize(
    ("dtype", "cell"),
    [("time32[s]", cell) for cell in ("01:02:03.5", "24:00:00", "01", "01:02:03Z", "noon")]
    + [("duration[s]", cell) for cell in ("1.5", "0x10", "1 day", str(2**63))],
)
def test_text_that_is_no_such_time_or_duration(dtype, cell, tmp_path):
    (path := tmp_path / "a.csv").write_text(f"v\n{cell}\n")
    with pytest.raises(CastError, match="'v'"):
        load("csv", str(path), features=Features(v=Value(dtype)))


def test_csv_rows_of_nulls_survive(tmp_path):
    for columns, options in [
        ({"n": [1, None]}, {}),
        ({"s": ["a", None], "n": [1, None]}, {}),
        ({"n": [None, 1]}, {}),
        ({"s": [None, "a"], "n": [None, 1]}, {}),
        ({"s": ["", "a"]}, {}),
        ({"s": [None, "", "a", None]}, {"skip_blank_lines": False}),
    ]:
        Dataset.from_dict(columns).to_csv(path := str(tmp_path / f"{'-'.join(columns)}.csv"))
        assert load("csv", path, **options)[:] == columns


def test_csv_index_encoding_and_dates_across_batches(make):
    ds = make({"é": [dt.date(2020, 1, 2)] * 3})
    text = written(ds, "csv", batch_size=2, index=True, encoding="utf-16", date_format="%d/%m")
    assert text == ",é\n0,02/01\n1,02/01\n2,02/01\n".encode("utf-16")


def test_no_rows(make):
    ds = make({"n": pa.array([], pa.int64()), "l": pa.array([], pa.list_(pa.string()))})
    assert [written(ds, "json"), written(ds, "json", lines=False), written(ds, "csv")] == [b"", b"[]\n", b"n,l\n"]
    assert ds.to_polars().schema == {"n": pl.Int64, "l": pl.List(pl.String)}
    assert ds.to_sql("t", con := sqlite3.connect(":memory:")) == 0
    assert [column[1:3] for column in con.execute("pragma table_info(t)")] == [("n", "INTEGER"), ("l", "TEXT")]


def test_a_format_a_shuffle_and_a_deferred_map(numbers):
    ds = numbers.shuffle(seed=0).map(lambda row: {"half": row["id"] / 2})
    formatted = ds.with_format("numpy", columns=["id"])
    assert list(map(json.loads, written(formatted, "json").splitlines())) == ds.to_list()
    assert pl.read_csv(written(formatted, "csv")).to_dicts() == formatted.to_polars().to_dicts() == ds.to_list()


def test_a_type_that_widens_late(make):
    ds = make({"n": range(3000)}).map(lambda row: {"x": 0.5 if row["n"] == 2999 else 1})
    assert written(ds, "json").startswith(b'{"n":0,"x":1.0}\n')
    assert written(ds, "csv").endswith(b"2998,1.0\n2999,0.5\n")
    assert ds.to_polars()["x"].sum() == 2999.5


@pytest.mark.parametrize("kind", ["json", "csv"])
@pytest.mark.parametrize("extension", ["gz", "bz2", "xz", "zip", "zst", "lz4"])
def test_compression_goes_by_the_extension(kind, extension, tmp_path):
    ds, path = Dataset.from_dict(PLAIN), tmp_path / f"rows.{kind}.{extension}"
    assert getattr(ds, f"to_{kind}")(path, batch_size=2) == len(written(ds, kind))
    assert not path.read_bytes().startswith(written(ds, kind)[:4])
    assert load(kind, str(path))[:] == PLAIN


def test_compression_by_name(make, tmp_path):
    ds, file = make(PLAIN), io.BytesIO()
    ds.to_json(file, compression={"method": "gzip", "compresslevel": 1})
    assert gzip.decompress(file.getvalue()) == written(ds, "json")
    ds.to_csv(os.fsencode(tmp_path / "plain.gz"), compression=None)
    ds.to_csv(tmp_path / "packed", compression="zip")
    assert zipfile.ZipFile(tmp_path / "packed").read("packed") == (tmp_path / "plain.gz").read_bytes()


def test_a_url(make):
    ds, url = make(PLAIN), f"memory://{uuid.uuid4().hex}/rows.csv"
    ds.to_csv(url, storage_options={})
    with fsspec.open(url) as file:
        assert file.read() == written(ds, "csv")


@pytest.mark.parametrize("kind", ["json", "csv"])
def test_a_failure_leaves_the_old_file(make, kind, tmp_path):
    (path := tmp_path / "rows.gz").write_bytes(b"old")
    with pytest.raises(SchemaError):
        getattr(make({"raw": [b"a", b"\xff"]}), f"to_{kind}")(path, batch_size=1)
    assert os.listdir(tmp_path) == ["rows.gz"] and path.read_bytes() == b"old"


@pytest.mark.parametrize(
    ("kind", "options", "error", "message"),
    [
        ("json", {"default_handler": str}, TypeError, "default_handler"),
        ("json", {"orient": "split", "lines": True}, ValueError, "lines"),
        ("json", {"index": True}, ValueError, "index"),
        ("json", {"mode": "a"}, ValueError, "append"),
        ("json", {"compression": "rar"}, ValueError, "rar"),
        ("json", {"batch_size": -1}, ValueError, "batch_size"),
        ("csv", {"delimiter": ";"}, TypeError, "delimiter"),
        ("csv", {"sep": "::"}, ValueError, "one character"),
        ("csv", {"header": ["a"]}, ValueError, "header"),
        ("csv", {"columns": ["absent"]}, ColumnError, "absent"),
        ("csv", {"quoting": csv.QUOTE_NONE}, SchemaError, "escapechar"),
        ("csv", {"encoding": "ascii"}, UnicodeEncodeError, "ascii"),
    ],
)
def test_options_that_cannot_be_met(make, kind, options, error, message):
    with pytest.raises(error, match=message):
        written(make(PLAIN), kind, **options)


def test_a_text_file_is_refused(make):
    with pytest.raises(TypeError, match="'wb'"):
        make(PLAIN).to_json(io.StringIO())


def test_sql_is_that_of_datasets(same):
    def dump(lib):
        columns = PLAIN | {"t": [dt.datetime(2020, 1, 2, 3)] * 3, "d": [dt.date(2020, 1, 2)] * 3}
        count = lib.Dataset.from_dict(columns).to_sql("t", con := sqlite3.connect(":memory:"), batch_size=2)
        return [count, list(con.iterdump())]

    same(dump)


def test_sql_keeps_values_and_types_whatever_the_first_batch(make):
    con = sqlite3.connect(":memory:")
    ds = make({"n": [None, 2**62 + 1], "raw": [None, b"\xff"], "l": [None, [1]], "d": [None, Decimal("0.10")]})
    assert ds.to_sql("t", con, batch_size=1) == 2
    with pytest.raises(ValueError, match="exists"):
        ds.to_sql("t", con)
    ds.to_sql("t", con, batch_size=1, if_exists="replace", index=True)
    assert con.execute("select * from t").fetchall() == [(0, *[None] * 4), (1, 2**62 + 1, b"\xff", "[1]", "0.10")]
    with pytest.raises(SchemaError, match=r"'t'.*string"):
        make({"t": pa.array([1], pa.timestamp("ns"))}).to_sql("fine", con)


def test_polars_is_that_of_datasets(hf, make):
    ours, theirs = make(PLAIN), hf.Dataset.from_dict(PLAIN)
    for options in ({}, {"schema_overrides": {"n": pl.Int8}, "rechunk": False}):
        assert ours.to_polars(**options).schema == theirs.to_polars(**options).schema
        assert ours.to_polars(**options).equals(theirs.to_polars(**options))
    assert [frame.height for frame in ours.to_polars(batch_size=2, batched=True)] == [2, 1]


def test_text_needs_neither_pandas_nor_polars_and_polars_refuses_a_fork(tmp_path):
    script = """
import os, sys
class NoPandas:
    def find_spec(self, name, *args):
        if name == "pandas":
            raise ModuleNotFoundError(name=name)
sys.meta_path.insert(0, NoPandas())
import lazyset
ds = lazyset.Dataset.from_dict({"s": ["é", None], "l": [[1.0], None]})
ds.to_json("rows.json"), ds.to_csv("rows.csv")
assert "polars" not in sys.modules
ds.to_polars()
if not os.fork():
    ds.to_json("rows.json"), ds.to_csv("rows.csv")
    try:
        ds.to_polars()
    except RuntimeError:
        os._exit(0)
    os._exit(1)
assert os.wait()[1] == 0
"""
    assert run_script(tmp_path, script).returncode == 0
