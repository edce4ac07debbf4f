"""`load_dataset(file_column=)`."""

import pyarrow as pa
import pytest
from helpers import column, load, parquet_bytes, png_bytes, tar_bytes, zip_bytes

from lazyset import Features, Value, load_dataset
from lazyset.errors import ColumnError, SchemaError


def arrow_bytes():
    with pa.ipc.new_stream(sink := pa.BufferOutputStream(), (table := pa.table({"id": [1, 2]})).schema) as writer:
        writer.write_table(table)
    return sink.getvalue().to_pybytes()


CONTENTS = {
    "json": '{"id": 1}\n{"id": 2}\n',
    "csv": "id\n1\n2\n",
    "text": "1\n2\n",
    "parquet": parquet_bytes({"id": [1, 2]}),
    "arrow": arrow_bytes(),
    "webdataset": tar_bytes({"a.txt": b"1", "b.txt": b"2"}),
}


@pytest.mark.parametrize("count", [2, 70])
@pytest.mark.parametrize("format", CONTENTS)
def test_each_row_has_its_file(write, streaming, format, count):
    ending = {"text": "txt", "webdataset": "tar"}.get(format, format)
    files = [write(f"{n}.{ending}", CONTENTS[format]) for n in range(count)]
    rows = load(format, files, streaming, file_column="file")
    assert list(rows.features.items())[-1] == ("file", Value("string"))
    assert column(rows, "file") == [file for file in files for _ in range(2)]
    assert "file" not in load(format, files, streaming).features


@pytest.mark.parametrize("metadata", [False, True])
def test_a_media_folder_gives_the_media_file(write, tmp_path, streaming, metadata):
    files = [write(f"in/{name}.png", png_bytes()) for name in "ab"]
    if metadata:
        write("in/metadata.csv", "file_name,id\na.png,1\nb.png,2\n")
    assert column(load_dataset(str(tmp_path / "in"), streaming=streaming, file_column="f")["train"], "f") == files


def test_with_partitions_features_columns_and_filters(write, tmp_path, streaming):
    files = [write(f"in/k={n}/a.parquet", CONTENTS["parquet"]) for n in range(2)]

    def first(**options):
        return next(iter(load_dataset(str(tmp_path / "in"), streaming=streaming, **options)["train"]))

    assert first(file_column="f") == {"id": 1, "k": 0, "f": files[0]}
    assert first(file_column="f", features=Features(id=Value("int8"))) == {"id": 1, "f": files[0]}
    assert first(file_column="f", columns=["k"], filters=[("f", "=", files[1])]) == {"k": 1, "f": files[1]}
    with pytest.raises(SchemaError, match="lacks a declared column"):
        first(file_column="f", features=Features(idd=Value("int8")))
    for taken in ("id", "k"):
        with pytest.raises(ColumnError, match="another name"):
            first(file_column=taken)


def test_an_archive_names_its_member(write, streaming):
    archive = write("in.zip", zip_bytes({"a.csv": b"id\n1\n"}))
    assert column(load("csv", archive, streaming, file_column="f"), "f") == [f"zip://a.csv::{archive}"]


def test_a_url_has_no_secrets(web, streaming):
    web.files["a.csv"] = b"id\n1\n"
    signed = web.url.replace("://", "://me:secret@") + "/a.csv?signature=secret"
    assert column(load("csv", signed, streaming, file_column="f"), "f") == [f"{web.url}/a.csv"]
