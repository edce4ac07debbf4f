"""Plain text, the layouts of JSON, compression, and the limits on what a file may hold."""

import bz2
import gzip
import json
import lzma

import pyarrow as pa
import pytest
from helpers import column, load, parquet_bytes, read_in_legs, tar_bytes, zip_bytes

import lazyset
from lazyset.errors import DatasetGenerationError, DataWarning
from lazyset.io import schema_rule

ROWS = [{"id": n, "word": f"é{n}🌿" * 9} for n in range(3000)]
LINES = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in ROWS)


@pytest.mark.parametrize(
    "options", [{}, {"keep_linebreaks": True}, {"sample_by": "paragraph"}, {"sample_by": "document"}], ids=str
)
def test_text_agrees_with_datasets(same, write, streaming, options):
    path = write("a.txt", "a\nb\u2028\x0c\n\nc\r\n\r\n\r\nd\re\n" * 4000 + "end")
    same(lambda lib: list(load("text", path, streaming, lib, **options)))


LAYOUTS = {
    "array": (json.dumps(ROWS, ensure_ascii=False), {}),
    "indented array": ("\ufeff\n" + json.dumps(ROWS, indent=2), {}),
    "field": (json.dumps({"before": [[1], {"data": 0}], "data": ROWS, "after": 1}), {"field": "data"}),
    "field of columns": (json.dumps({"data": {key: column(ROWS, key) for key in ROWS[0]}}), {"field": "data"}),
    "indented objects": ("\n".join(json.dumps(row, indent=1) for row in ROWS), {}),
    "utf-16": (LINES.encode("utf-16"), {}),
    "cr": (LINES.replace("\n", "\r"), {}),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_json_layouts_load_and_resume(write, name):
    content, options = LAYOUTS[name]
    path = write("a.JSON", content)
    assert (
        load("json", path, **options).to_list()
        == read_in_legs(lambda: load("json", path, True, **options), 700)
        == ROWS
    )


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le"])
@pytest.mark.parametrize("pack", [bytes, lambda data: pa.compress(data, "zstd", asbytes=True)], ids=["plain", "zstd"])
def test_every_unicode_encoding_loads_and_resumes(write, encoding, pack):
    path = write("a.jsonl", pack(LINES.encode(encoding)))
    assert read_in_legs(lambda: load("json", path, True), 1100) == ROWS


def test_a_mark_overrides_the_encoding_and_the_encoding_a_guess(write):
    assert load("text", write("a.txt", "é".encode("utf-8-sig")), encoding="cp1252")["text"] == ["é"]
    assert load("text", write("b.txt", b"a\0b\0"), encoding="utf-8")["text"] == ["a\0b\0"]


@pytest.mark.parametrize("kind", ["text", "csv", "json"])
@pytest.mark.parametrize("options", [{}, {"encoding": "ascii"}, {"encoding": "utf-32"}], ids=str)
def test_a_file_in_another_encoding_is_named(write, streaming, kind, options):
    with pytest.raises(DatasetGenerationError, match=r"latin', .*encoding="):
        list(load(kind, write("latin", '{"a": "é"}\n'.encode("cp1252")), streaming, **options))


def test_json_that_is_not_objects(same, write):
    path = write("a.json", '["a", "b"]')
    same(lambda lib: list(load("json", path, lib=lib)))
    assert list(load("json", write("empty.json", " [ ] "))) == list(load("json", write("blank.jsonl", ""))) == []


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ('[\n{"a": 1},\n{"a": 2}', {}, "line 3: expected ',' or ']', but the file ends"),
        ('[\n{"a": 1},\n{"a": "x', {}, "line 3: Unterminated"),
        ('[{"a": 1}]\n[2]', {}, "line 2: more follows"),
        ('{"rows": []}', {"field": "data"}, r"no field 'data'.*\['rows'\]"),
        ('{"d": [{"a": 1}]}\n{"d": [{"a": 2}]}', {"field": "d"}, "line 2: more follows the object"),
        ('{"d": {"a": [1]}}\n{"d": {"a": [2]}}', {"field": "d"}, "line 2: more follows the object"),
        ('{"d": [{"a": 1}], "e": [1', {"field": "d"}, "the file ends"),
        ('{"d": [{"a": 1}], "d": []}', {"field": "d"}, "'d' twice"),
        ("<html>", {}, "line 1: expected an object"),
        ('{"a": ' + "[" * 100 + "]" * 100 + "}", {}, "nested more than 60"),
        ("[" * 200_000, {}, "nested more than 60"),
        (json.dumps({f"k{n}": 1 for n in range(100_001)}), {}, "more than 100000 columns"),
        ("".join(f'{{"k{n}": 1}}\n' for n in range(50_000)), {}, "different keys"),
    ],
    ids=range(13),
)
def test_bad_json_is_named(write, streaming, content, options, message):
    with pytest.raises(DatasetGenerationError, match=f"a.json', .*{message}"):
        list(load("json", write("a.json", content), streaming, **options))


@pytest.mark.parametrize(
    ("kind", "content"),
    [("text", "x" * 10**6), ("json", '["' + "x" * 10**6), ("csv", 'a\n"' + "x\n" * 10**6),
     ("webdataset", tar_bytes({"a.bin": bytes(2 << 20)}))],
    ids=range(4),
)  # fmt: skip
def test_an_endless_record_is_refused(write, setting, kind, content):
    setting(max_record_size="100KB")
    with pytest.raises(DatasetGenerationError, match="max_record_size"):
        load(kind, write("a", content))


PACKERS = {
    "gz": gzip.compress,
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda data: pa.compress(data, "zstd", asbytes=True),
    "zip": lambda data: zip_bytes({"../inner/a.jsonl": data, "__MACOSX/._a.jsonl": b"\0", "README.md": b"#"}),
}


@pytest.mark.parametrize("suffix", PACKERS)
def test_compressed_files_load_resume_and_name_a_truncation(write, tmp_path, suffix):
    packed = PACKERS[suffix](LINES.encode())
    path = write(f"data/a.jsonl.{suffix.upper()}", packed)
    assert lazyset.load_dataset(str(tmp_path / "data"), split="train").to_list() == ROWS
    assert read_in_legs(lambda: load("json", path, True), 1100) == ROWS
    with pytest.raises(DatasetGenerationError, match=r"cut\.jsonl"):
        load("json", write(f"cut.jsonl.{suffix}", packed[:-40]))
    assert not (tmp_path / "inner").exists()


@pytest.mark.parametrize(("suffix", "pack"), [("tar", bytes), ("tar.gz", gzip.compress)])
def test_a_tar_stands_for_the_files_in_it(write, web, streaming, suffix, pack):
    members = {"./b.txt": b"x\ny\n", "long/" * 30 + "c.txt": b"z", "a.txt": b"w", "._a.txt": b"\0", "d.md": b"#"}
    content = pack(tar_bytes(members))
    for path in (write(f"a.{suffix}", content), web.put(f"a.{suffix}", content)):
        with pytest.warns(DataWarning, match="d.md"):
            assert column(load("text", path, streaming), "text") == ["w", "x", "y", "z"]
    path = write(f"b.{suffix}", pack(tar_bytes({"a.jsonl.gz": gzip.compress(LINES.encode())})))
    assert read_in_legs(lambda: load("json", path, True), 1100) == ROWS
    path = write(f"c.{suffix}", pack(tar_bytes({"a.parquet": parquet_bytes({"id": [1]})})))
    assert column(load("parquet", path, streaming)) == [1]
    with pytest.raises(DatasetGenerationError, match=r"cut\.tar"):
        load("text", write(f"cut.{suffix}", content[: len(content) // 4]), streaming)


def test_a_tar_that_cannot_stand_for_its_files_says_so(write, streaming):
    with pytest.raises(DatasetGenerationError, match="tar archive"):
        list(load("text", write("download", tar_bytes({"a.txt": b"x"})), streaming))
    with pytest.raises(ValueError, match="tar archive"):
        load("imagefolder", write("a.tar", tar_bytes({"a.png": b"x"})), streaming)


def test_an_object_declared_as_a_string_is_its_json(jsonl, streaming):
    values = [{"y": 1, "x": [1.5, "é"]}, {"x": [2], "y": 0.5}, "plain", None]
    path = jsonl("a.jsonl", [{"v": value, "calls": [{"arguments": value}]} for value in values])
    string = lazyset.Value("string")
    rows = list(load("json", path, streaming, features={"v": string, "calls": [{"arguments": string}]}))
    expected = ['{"y":1,"x":[1.5,"é"]}', '{"x":[2],"y":0.5}', "plain", None]
    assert column(rows, "v") == [row["calls"][0]["arguments"] for row in rows] == expected


def test_parquet_inside_an_archive(write, streaming):
    content = parquet_bytes({"id": [1, 2]})
    for path in (write("a.parquet.gz", gzip.compress(content)), write("a.zip", zip_bytes({"a.parquet": content}))):
        assert column(load("parquet", path, streaming)) == [1, 2]


def test_a_stream_fills_in_null_types_and_refuses_other_surprises(jsonl, monkeypatch):
    monkeypatch.setattr(schema_rule, "SURVEY_BYTES", 1000)
    early = [{"n": 1, "note": None}] * 3000
    assert column(load("json", jsonl("a.jsonl", [*early, {"n": 2, "note": "late"}]), True), "note")[-1] == "late"
    for surprise, name in (({"n": 0.5}, "n"), ({"n": 1, "new": 1}, "new")):
        with pytest.raises(lazyset.SchemaError, match=f"b.jsonl', row 3000, column '{name}'"):
            list(load("json", jsonl("b.jsonl", [*early, surprise]), True))


def test_a_registered_format_loads_in_both_modes(write, tmp_path, streaming, monkeypatch):
    monkeypatch.setitem(lazyset.io.formats.READERS, "pairs", None)

    @lazyset.register_format
    class Pairs(lazyset.Reader):
        name, extensions = "pairs", (".pairs",)

        def scan(self, columns, start, expected):
            with self.file.content() as stream:
                table = pa.table({"n": [int(word) for word in stream.read().split()]})
            yield lazyset.Piece(table, lazyset.Features.from_arrow_schema(table.schema), lazyset.Cursor())

    write("own/a.pairs", "1 2 3")
    assert column(lazyset.load_dataset(str(tmp_path / "own"), split="train[1:]", streaming=streaming), "n") == [2, 3]
