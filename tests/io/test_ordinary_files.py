"""JSON, Parquet, Arrow and folders as other programs really leave them."""

import datetime as dt
import gzip
import io
import math
import struct
import warnings
from decimal import Decimal
from itertools import islice

import pyarrow as pa
import pyarrow.compute as pc
import pytest
from helpers import assert_identical, column, load, parquet_bytes, png_bytes, read_in_legs, zip_bytes

import lazyset
from lazyset import Features, List, SchemaError, Value
from lazyset.errors import DatasetGenerationError, DataWarning
from lazyset.io import schema_rule, text

MOMENT = dt.datetime(2022, 3, 4, 5, tzinfo=dt.UTC)


@pytest.mark.parametrize(
    ("content", "features", "values"),
    [
        ('{"a": "x"}\n{"a": NaN}\n', None, ["x", None]),
        ('{"a": NaN}\n', Value("string"), [None]),
        ('[{"a": ["x"]}, {"a": NaN}, {"a": ["y", NaN]}]', None, [["x"], None, ["y", None]]),
        ('{"a": {"b": NaN}}\n{"a": {"b": "x"}}\n', None, [{"b": None}, {"b": "x"}]),
        ('{"a": 1.5}\n{"a": NaN}\n', None, [1.5, math.nan]),
        (f'{{"a": 7}}\n{{"a": {2**100}}}\n', Value("string"), ["7", str(2**100)]),
        (f'{{"a": [{2**100}]}}\n', List(Value("float64")), [[2.0**100]]),
        (f'{{"a": 1}}\n{{"a": {2**100}}}\n', Value("decimal128(38, 0)"), [Decimal(1), Decimal(2**100)]),
        ('[{"a": "", "a": ""}]', None, [""]),
        ('{"a": 1}\n{"a": 2}{"a": 3} {"a":\n4\n}\n{"a": 5}', None, [1, 2, 3, 4, 5]),
    ],
)
def test_json_that_python_reads_is_read(write, streaming, content, features, values):
    with warnings.catch_warnings(action="error"):
        rows = load("json", write("a.json", content), streaming, features=features and Features(a=features))
        assert_identical(column(rows, "a"), values)


@pytest.mark.parametrize(
    ("content", "words", "values"),
    [
        ('{"a": "ok"}\n{"a": "cut \\ud83d"}\n', "surrogate", ["ok", "cut \ufffd"]),
        ('[{"a": 1}, {"a": ["\\ude00"]}]', "surrogate", [1, ["\ufffd"]]),
        ('{"a": 1, "a": 2}\n', "two values for the key 'a'", [2]),
    ],
)
def test_json_that_must_be_mended_says_so(write, streaming, content, words, values):
    with pytest.warns(DataWarning, match=f"a.json.*{words}"):
        assert column(load("json", write("a.json", content), streaming), "a") == values


def test_objects_that_span_lines_and_batches_resume(write, monkeypatch):
    monkeypatch.setattr(text, "_FIRST_BATCH_BYTES", 64)
    monkeypatch.setattr(text, "_BATCH_BYTES", 64)
    path = write("a.jsonl", '{"id": 0}\n' + "".join(f'{{\n  "id":\n {n}\n}}\n' for n in range(1, 100)))
    assert column(read_in_legs(lambda: load("json", path, True), 7)) == list(range(100))


@pytest.mark.parametrize("start", [b'[{"a": "', b'{"a": "'], ids=["array", "lines"])
def test_a_huge_string_is_refused_soon_after_the_limit(write, setting, streaming, start):
    setting(max_record_size="1MB")
    path = write("a.json.gz", gzip.compress(start + b"x" * (20 << 20))[:-100])  # Reading on would meet the cut.
    with pytest.raises(DatasetGenerationError, match="larger than 1MB"):
        list(load("json", path, streaming))


@pytest.mark.parametrize(
    ("first", "second", "feature"),
    [
        (pa.array([None], pa.float64()), ["en"], Value("string")),
        ([1], pa.array([None], pa.string()), Value("int64")),
        ([[1]], pa.array([], pa.float64()), List(Value("int64"))),
        (pa.array([MOMENT], pa.timestamp("ms", "UTC")), pa.array([MOMENT], pa.timestamp("us", "Europe/Paris")),
         Value("timestamp[us, tz=UTC]")),
    ],
)  # fmt: skip
def test_parquet_shards_get_the_type_of_their_values(write, streaming, first, second, feature):
    files = [write(f"{n}.parquet", parquet_bytes({"a": values})) for n, values in enumerate([first, second])]
    rows = load("parquet", files, streaming)
    assert rows.features == {"a": feature}
    assert column(rows, "a") == [value for values in (first, second) for value in pa.array(values).to_pylist()]


def test_parquet_shards_may_differ_in_a_structs_fields(write, streaming):
    metas = [{"seen": MOMENT, "site": "x"}, {"seen": MOMENT}]
    files = [write(f"{n}.parquet", parquet_bytes({"meta": [meta]})) for n, meta in enumerate(metas)]
    assert column(load("parquet", files, streaming), "meta") == [metas[0], metas[1] | {"site": None}]


def test_times_with_and_without_a_zone_are_not_mixed(write, streaming):
    moments = MOMENT, MOMENT.replace(tzinfo=None)
    files = [write(f"{n}.parquet", parquet_bytes({"at": [moment]})) for n, moment in enumerate(moments)]
    with pytest.raises(SchemaError, match=r"1\.parquet.*time zone"):
        load("parquet", files, streaming)
    assert (
        column(load("parquet", files, streaming, features=Features(at=Value("timestamp[us, tz=UTC]"))), "at")
        == [MOMENT] * 2
    )


@pytest.mark.parametrize("wrap", [lambda day: day, lambda day: [{"day": day}]])
def test_int96_dates_do_not_wrap(write, streaming, wrap):
    values = [wrap(dt.datetime(9999, 12, 31))]
    path = write("a.parquet", parquet_bytes({"a": values}, use_deprecated_int96_timestamps=True, store_schema=False))
    with pytest.raises(DatasetGenerationError, match=r"'a'.*coerce_int96_timestamp_unit='us'"):
        list(load("parquet", path, streaming))
    assert column(load("parquet", path, streaming, coerce_int96_timestamp_unit="us"), "a") == values


@pytest.mark.parametrize("size", [1, 2, 4])
def test_nan_passes_a_filter_whatever_the_row_groups(write, streaming, size):
    path = write("a.parquet", parquet_bytes({"id": range(4), "x": [1.0, math.nan, 1.0, 2.0]}, row_group_size=size))
    for filters in ([("x", "!=", 1.0)], [("x", "not in", [1.0])], ~(pc.field("x") <= 1)):
        assert column(load("parquet", path, streaming, filters=filters)) == [1, 3]
    assert column(load("parquet", path, streaming).filter("x != 1")) == [1, 3]


def test_a_damaged_arrow_file_is_an_error(write, streaming):
    table, sink = pa.table({"id": [1, 2, 3], "bird": ["owl", "crane", "tit"]}), io.BytesIO()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    path = write("a.arrow", sink.getvalue().replace(struct.pack("<3i", 0, 3, 8), struct.pack("<3i", 0, 1 << 20, 3)))
    for read in (list, lambda rows: next(iter(rows)), lambda rows: list(rows.filter("bird = 'x'"))):
        with pytest.raises(DatasetGenerationError, match=r"a.arrow.*'bird'"):
            read(load("arrow", path, streaming))


@pytest.fixture(params=["parquet", "csv", "jsonl"])
def partitioned(request, write, tmp_path):
    contents = {
        "parquet": lambda n: parquet_bytes({"id": [n]}),
        "csv": "id\n{}\n".format,
        "jsonl": '{{"id": {}}}\n'.format,
    }
    folders = "year=2023/zip=007", "year=2024/zip=__HIVE_DEFAULT_PARTITION__", "year=2024/zip=a%2Fb"
    for number, folder in enumerate(folders):
        write(f"run=1/{folder}/part.{request.param}", contents[request.param](number))
    write(f"run=1/_temporary/0/year=2023/part.{request.param}", contents[request.param](9))
    write("run=1/_SUCCESS", "")
    return tmp_path / "run=1"


@pytest.mark.parametrize("pattern", ["", "**/*", "*/*/part.*"])
def test_partition_folders_are_typed_columns(partitioned, streaming, pattern):
    with warnings.catch_warnings(action="error"):
        rows = lazyset.load_dataset(str(partitioned / pattern), split="train", streaming=streaming)
    assert [tuple(row.values()) for row in rows] == [(0, 2023, "007"), (1, 2024, None), (2, 2024, "a/b")]
    assert column(rows.filter("year = 2024").select_columns("zip"), "zip") == [None, "a/b"]
    assert column(rows.select_columns("year"), "year") == [2023, 2024, 2024]


def test_partition_columns_may_be_declared(partitioned, streaming):
    features = Features(year=Value("string"), id=Value("int8"))
    rows = lazyset.load_dataset(str(partitioned), split="train", streaming=streaming, features=features)
    assert rows.features == features and next(iter(rows)) == {"year": "2023", "id": 0}


@pytest.mark.parametrize("filters", [[("year", "=", 2024), ("id", "<", 9)], pc.field("year") > 2023])
def test_filters_on_partition_columns_skip_files(partitioned, streaming, filters):
    next(partitioned.glob("year=2023/*/part.*")).write_bytes(b"\xff damaged")
    assert column(lazyset.load_dataset(str(partitioned), split="train", streaming=streaming, filters=filters)) == [1, 2]


@pytest.mark.parametrize("features", [None, Features(id=Value("int64"), day=Value("string"))])
def test_a_filter_skips_no_file_that_has_the_column_itself(write, tmp_path, streaming, features):
    for day in (1, 2, 3):
        write(f"set/day=05-0{day}/a.csv", f"id,day\n{day},05-0{day} noon\n")
    options = {"filters": [("day", ">", "05-02 late")], "features": features}
    assert column(load("csv", str(tmp_path / "set"), streaming, **options)) == [2, 3]


def test_partition_folders_around_and_within_an_archive_are_columns(write, tmp_path, streaming):
    write("set/year=2024/a=b.zip", zip_bytes({f"month={n}/a.csv": f"id\n{n}\n" for n in (1, 2)}))
    rows = load("csv", str(tmp_path / "set"), streaming)
    assert list(rows) == [{"id": n, "year": 2024, "month": n} for n in (1, 2)]


def test_a_partition_folder_names_no_split(write, tmp_path):
    write("set/env=eu-dev/a.csv", "id\n1\n"), write("set/env=prod/a.csv", "id\n2\n")
    splits = lazyset.load_dataset(tmp_path / "set")
    assert list(splits) == ["train"] and splits["train"][:] == {"id": [1, 2], "env": ["eu-dev", "prod"]}


def test_folders_that_a_glob_matches_are_not_left_out_in_silence(write, tmp_path):
    for number, name in enumerate(["a", "old/b", "_temporary/c"]):
        write(f"set/{name}.csv", f"id\n{number}\n")
    with pytest.warns(DataWarning, match=r"such as 'old'.*set/\*/\*\*"):
        assert column(load("csv", f"{tmp_path}/set/*")) == [0]
    with warnings.catch_warnings(action="error"):
        assert column(load("csv", f"{tmp_path}/set/**")) == [0, 1]


def test_files_of_other_extensions_are_never_left_out_in_silence(write, tmp_path, streaming):
    write("logs/chat.jsonl", '{"id": 1}\n'), write("logs/chat.jsonl.1", '{"id": 2}\n')
    folder = str(tmp_path / "logs")
    for path, where in [("json", {"data_files": f"{folder}/*"}), ("json", {"data_dir": folder}), (folder, {})]:
        with pytest.warns(DataWarning, match=r"chat\.jsonl\.1"):
            assert column(lazyset.load_dataset(path, split="train", streaming=streaming, **where)) == [1]
    write("wiki/AA/wiki_00", "one\n"), write("wiki/AA/wiki_01", "two\n")
    rows = lazyset.load_dataset("text", data_dir=str(tmp_path / "wiki"), split="train", streaming=streaming)
    assert column(rows, "text") == ["one", "two"]


@pytest.mark.parametrize(
    ("folders", "sizes"),
    [("Bus Car Train", {"train": 3}), ("Test Train", {"train": 1, "test": 1}), ("bus test", {"train": 2})],
)
def test_a_split_word_among_classes_is_a_class(write, tmp_path, folders, sizes):
    for folder in folders.split():
        write(f"set/{folder}/1.png", png_bytes())
    assert lazyset.load_dataset(str(tmp_path / "set")).num_rows == sizes


@pytest.mark.parametrize("where", ["data_dir", "data_files"])
def test_metadata_may_name_any_picture(write, tmp_path, streaming, where):
    write("set/a.png", png_bytes(1)), write("set/b.jpg_large", png_bytes(2)), write("set/LICENSE", "")
    write("set/metadata.csv", "file_name\na.png\nb.jpg_large\n")
    with warnings.catch_warnings(action="error"):
        rows = lazyset.load_dataset("imagefolder", split="train", streaming=streaming, **{where: str(tmp_path / "set")})
    assert [row["image"].width for row in rows] == [1, 2]


def test_a_stream_outlives_a_misfit_in_a_column_that_it_dropped(write, monkeypatch):
    monkeypatch.setattr(schema_rule, "SURVEY_BYTES", 10)
    stream = load("json", [write("a.jsonl", '{"id": 1, "x": 1}\n'), write("b.jsonl", '{"id": 2, "x": "b"}\n')], True)
    assert column(stream.remove_columns("x")) == [1, 2]
    with pytest.raises(SchemaError, match="'x'"):
        list(stream)


def test_a_loaded_state_is_spent_only_by_a_whole_pass():
    stream = lazyset.Dataset.from_dict({"id": range(10)}).to_iterable_dataset()
    list(islice(stream, 4))
    stream.load_state_dict(stream.state_dict())
    assert next(iter(stream)) == {"id": 4}
    assert column(stream) == list(range(4, 10))
    assert column(stream) == list(range(10))


def test_holding_rows_out_after_a_shuffle_is_announced():
    stream = lazyset.Dataset.from_dict({"id": range(10)}).to_iterable_dataset()
    with pytest.warns(DataWarning, match="Hold them out first"):
        stream.shuffle(seed=0).skip(2).set_epoch(1)
    with warnings.catch_warnings(action="error"):
        stream.skip(2).shuffle(seed=0).set_epoch(1)
