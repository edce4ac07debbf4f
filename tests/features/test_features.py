"""Arrays, translations, PDFs, and the methods of `Features`."""

import json
import pickle
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import yaml
from helpers import assert_identical, load, png_bytes, run_script

import lazyset
from lazyset import features as ours
from lazyset.errors import CastError, ColumnError, MediaError
from lazyset.features import Array2D, Features, List, Map, Pdf, Translation, TranslationVariableLanguages, Value
from lazyset.io.formats.arrow.writer import write_arrow

M = [[1, 2], [3, 4]]
FIXED, OPEN = Array2D((2, 2), "int32"), Array2D((None, 2), "float64")


def kinds(lib):
    return ours if lib is lazyset else lib


def column(values, feature, lib=lazyset):
    """`feature` is one of lazyset's, whichever library is asked."""
    return lib.Dataset.from_dict({"a": values}, features=lib.Features.from_dict(Features(a=feature).to_dict()))


def every_feature(f):
    return f.Features(
        array=f.Array2D((2, 2), "int32"),
        open=f.Array5D((None, 1, 2, 3, 4), "float32"),
        pair=f.Translation(["no", "en"]),
        many=f.TranslationVariableLanguages(["fr", "en"]),
        any=f.TranslationVariableLanguages(),
        pdf=f.Pdf(),
        image=f.Image(mode="L"),
        raw=f.Image(decode=False),
        video=f.Video(),
        json=f.Json(),
        text=f.Json(decode=False),
        label=f.ClassLabel(names=["1", "no"]),
        moment=f.Value("timestamp[us, tz=UTC]"),
        nothing=f.Value("null"),
        two=f.List(f.Value("int8"), length=2),
        lists=f.List(f.List(f.Value("string"), length=3)),
        large=f.LargeList({"x": f.Value("bool")}),
        struct={"x": f.Value("int8"), "y": {"z": f.List(f.ClassLabel(names=["a"]))}},
        arrays=f.List(f.Array3D((1, 2, 3), "uint8")),
        pairs=f.Sequence(f.Translation(["en"])),
    )


def pdf_bytes(text):
    page = f"BT /F 12 Tf 10 10 Td ({text}) Tj ET"
    objects = [
        "<</Type/Catalog/Pages 2 0 R>>",
        "<</Type/Pages/Kids[3 0 R]/Count 1>>",
        "<</Type/Page/Parent 2 0 R/MediaBox[0 0 99 99]/Contents 4 0 R/Resources<</Font<</F 5 0 R>>>>>>",
        f"<</Length {len(page)}>>\nstream\n{page}\nendstream",
        "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>",
    ]
    body = "".join(f"{number} 0 obj\n{own}\nendobj\n" for number, own in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF".encode()


def test_every_feature_is_described_as_in_datasets(hf):
    mine, theirs = every_feature(ours), every_feature(hf)
    assert (repr(mine), mine.to_dict(), mine.to_card()) == (repr(theirs), theirs.to_dict(), theirs._to_yaml_list())
    assert Features.from_card(yaml.safe_load(yaml.safe_dump(mine.to_card()))) == mine
    assert Features.from_dict(json.loads(json.dumps(mine.to_dict()))) == mine
    assert Features.from_arrow_schema(theirs.arrow_schema) == Features.from_arrow_schema(mine.arrow_schema) == mine
    assert hf.Features.from_arrow_schema(pa.ipc.read_schema(mine.arrow_schema.serialize())) == theirs
    assert pickle.loads(pickle.dumps(mine)) == mine.copy() == mine


def test_a_map_is_a_list_of_entries_in_a_card():
    feature = Map(Value("string"), Value("int8"))
    assert Features.from_card(Features(a=feature).to_card()) == {"a": feature.entries}


ARRAYS = {
    "fixed": ([M, M, [[5, 6], [7, 8]]], FIXED),
    "null": ([M, None, M], FIXED),
    "open": ([M, M[:1], []], OPEN),
    "open alike": ([M, M], OPEN),
    "bool": ([[[True, False]]] * 2, Array2D((1, 2), "bool")),
    "3D": (list(np.arange(24, dtype="uint8").reshape(2, 2, 3, 2)), ours.Array3D((2, 3, 2), "uint8")),
    "5D": (np.ones((2, 1, 2, 1, 2, 3)), ours.Array5D((None, 2, 1, 2, 3), "float32")),
    "in a list": ([[M, M], [M]], List(FIXED)),
    "in a struct": ([{"x": M}, {"x": M}], {"x": FIXED}),
}


@pytest.mark.parametrize("format", [None, "numpy", "torch"])
@pytest.mark.parametrize("case", ARRAYS)
def test_arrays_come_out_as_in_datasets(same, case, format):
    def program(lib):
        ds = column(*ARRAYS[case], lib).with_format(format)
        return ds[0], ds[1], ds[-1], ds[:], ds[1:], ds[[1, 0]], ds.features

    same(program)


def test_arrays_in_pandas(same):
    same(lambda lib: column([M, M], FIXED, lib).with_format("pandas")[:]["a"].tolist())
    same(lambda lib: column([M, M[:1]], OPEN, lib).to_pandas()["a"].tolist())


@pytest.mark.parametrize("format", [None, "numpy", "torch", "pandas", "arrow"])
def test_no_rows_of_arrays(format):
    assert len(column([], FIXED).with_format(format)[:]["a"]) == 0


def test_arrays_in_arrow_are_plain_lists():
    table = column([M, None, M], FIXED).with_format("arrow")[1:]
    assert (table["a"].type, table["a"].to_pylist()) == (pa.list_(pa.list_(pa.int32())), [None, M])


@pytest.mark.torch
def test_nulls_in_arrays():
    ds = column([M, [[1, None], [3, 4]]], FIXED)
    assert ds["a"][1] == [[1, None], [3, 4]]
    assert_identical(
        [row["a"] for row in ds.with_format("numpy")], [np.array(M), np.array([[1, np.nan], [3, 4]], "float32")]
    )
    assert column([M, None], OPEN).with_format("numpy")[1] == {"a": None}
    assert column([[[True, None]], None], Array2D((1, 2), "bool")).with_format("torch")[1] == {"a": None}


@pytest.mark.parametrize(
    "wrong", [[[1, 2, 3], [4, 5, 6]], [[1, 2]], [1, 2], [[1, 2], None], [M, M], [[1.5, 2], [3, 4]]]
)
def test_a_wrong_array_is_refused(wrong):
    with pytest.raises(CastError, match=r"Column 'a', row 1: .* Array2D"):
        column([M, wrong], FIXED)
    with pytest.raises(CastError, match="Column 'a', row 0"):
        lazyset.Dataset.from_dict({"a": [wrong]}).cast_column("a", FIXED)[0]
    if None not in wrong:
        with pytest.raises(CastError, match="Column 'a', row 0"):
            column([np.array(wrong)], FIXED)


@pytest.mark.parametrize("shape", [(2,), (2, None), (2, 2, 2), (2, -1), (2, 1.5)])
def test_a_wrong_shape_is_refused(shape):
    with pytest.raises(ValueError, match="shape of an Array2D"):
        Array2D(shape, "int8")


def test_a_map_keeps_the_feature_while_the_values_fit(same):
    for change in (lambda a: np.array(a) * 2, lambda a: np.array(a) * 0.3, lambda a: [1]):
        same(lambda lib: column([M, M], FIXED, lib).map(lambda row: {"a": change(row["a"])}))  # noqa: B023
    pair = {"en": "x", "fr": "y"}
    same(lambda lib: column([pair], Translation(["fr", "en"]), lib).map(lambda row: {"a": row["a"] | {"en": "z"}}))
    assert column([M], FIXED).map(lambda row: {"a": [[1, 2, 3]]}).features == {"a": List(List(Value("int64")))}


NESTED = Features(a=FIXED, b=OPEN, c=List(FIXED), d={"x": OPEN}, t=Translation(["en"]))
ROWS = [
    {"a": M, "b": [[0.5, 1.0]], "c": [M, M], "d": {"x": []}, "t": {"en": "x"}},
    {"a": None, "b": [], "c": [], "d": {"x": [[1.0, 2.0]]}, "t": None},
    {"a": [[5, 6], [7, 8]], "b": [[2.0, 3.0]] * 3, "c": None, "d": {"x": []}, "t": {"en": None}},
]


def test_verbs_keep_the_features():
    ds = lazyset.Dataset.from_list(ROWS, features=NESTED)
    stream = ds.to_iterable_dataset()
    for result, rows in [
        (ds.select([2, 1]), ROWS[:0:-1]),
        (lazyset.concatenate_datasets([ds, ds]), ROWS * 2),
        (ds.filter(lambda row: row["a"]), ROWS[::2]),
        (ds.sql("select * from self"), ROWS),
        (stream.map(lambda row: row, features=NESTED), ROWS),
        (lazyset.Dataset.from_list(ROWS).cast(NESTED), ROWS),
        (pickle.loads(pickle.dumps(ds)), ROWS),
    ]:
        assert (result.features, list(result)) == (NESTED, rows)


@pytest.mark.parametrize("count", [0, 3])
def test_datasets_reads_the_files_that_lazyset_writes(hf, tmp_path, count):
    ds = lazyset.Dataset.from_list(ROWS, features=NESTED).take(count)
    ds.to_parquet(tmp_path / "a.parquet")
    with open(tmp_path / "a.arrow", "wb") as sink:
        write_arrow(sink, [ds.with_format("arrow")[:].cast(ours.schema.storage_schema(NESTED))], NESTED, {})
    read = [hf.Dataset.from_file(str(tmp_path / "a.arrow")), hf.Dataset(pa.parquet.read_table(tmp_path / "a.parquet"))]
    for theirs in read + [hf.Dataset.from_parquet(str(tmp_path / "a.parquet")) for _ in ROWS[:1][:count]]:
        assert (theirs.features.to_dict(), theirs[:]) == (NESTED.to_dict(), ds[:])


def test_the_files_of_datasets_are_read_with_or_without_it(hf, tmp_path, streaming):
    theirs = hf.Dataset.from_list(ROWS, features=hf.Features.from_dict(NESTED.to_dict()))
    theirs.to_parquet(tmp_path / "a.parquet")
    theirs.save_to_disk(tmp_path / "saved")
    pa.parquet.write_table(theirs.data.table.replace_schema_metadata(), tmp_path / "bare.parquet")
    files = [("parquet", "a.parquet"), ("arrow", "saved/data-00000-of-00001.arrow"), ("parquet", "bare.parquet")]
    expected = [NESTED, NESTED, Features(NESTED, t={"en": Value("string")})]
    read = [load(kind, str(tmp_path / name), streaming) for kind, name in files]
    assert [(ds.features, list(ds)) for ds in read] == [(features, ROWS) for features in expected]
    assert lazyset.Dataset(theirs.data.table).features == NESTED
    script = f"""
        import sys, lazyset
        read = [lazyset.load_dataset(k, data_files=f, split="train", streaming={streaming}) for k, f in {files}]
        print([(ds.features, list(ds)) for ds in read], "datasets" in sys.modules)
    """
    assert run_script(tmp_path, script).stdout == f"{[(features, ROWS) for features in expected]} False\n"


def test_a_card_gives_json_lines_their_features(write, jsonl, tmp_path, streaming):
    features = Features(NESTED, v=TranslationVariableLanguages(["en", "fr"]))
    write("set/README.md", f"---\n{yaml.safe_dump({'dataset_info': {'features': features.to_card()}})}---\n")
    jsonl("set/a.jsonl", [row | {"v": {"fr": "b", "en": "a"}} for row in ROWS])
    ds = lazyset.load_dataset(str(tmp_path / "set"), split="train", streaming=streaming)
    stored = {"language": ["en", "fr"], "translation": ["a", "b"]}
    assert (ds.features, list(ds)) == (features, [row | {"v": stored} for row in ROWS])


@pytest.mark.parametrize("format", [None, "arrow", "pandas"])
def test_translations(same, format):
    pairs = [{"fr": "b", "en": "a"}, None, {"en": "c"}]
    many = [{"fr": ["z", "b"], "en": "a"}, None, {"language": ["en"], "translation": ["q"]}]
    same(lambda lib: column(pairs, Translation(["fr", "en"]), lib).with_format(format)[:])
    same(lambda lib: column(many, TranslationVariableLanguages(["fr", "en"]), lib).with_format(format)[:])


def test_translations_at_the_edges():
    for feature in (Translation(["en"]), TranslationVariableLanguages(["en"])):
        assert feature != dict(feature) and dict(feature) != feature
        with pytest.raises(CastError, match=r"Column 'a', row 0: .*'de'"):
            column([{"de": "x"}], feature)
    assert column([{}, {"en": None}], TranslationVariableLanguages())["a"] == [{"language": [], "translation": []}] * 2


def test_encoding_and_decoding(same):
    def program(lib):
        f = kinds(lib)
        features = f.Features(
            c=f.ClassLabel(names=["x", "y"]),
            s={"n": f.Value("int8"), "l": f.List(f.Value("float32"))},
            j=f.Json(),
            i=f.Image(),
            a=f.Array2D((2, 2), "int32"),
        )
        row = {"c": "y", "s": {"n": 1.0, "l": [0.1]}, "j": {"a": [1]}, "i": png_bytes(), "a": M}
        stored = features.encode_example(row)
        batch = features.encode_batch({name: [value, None] for name, value in row.items()})
        decoded, columns = features.decode_example(stored), features.decode_batch(batch)
        return [
            (stored, batch, features.encode_example({"c": 0}), features.encode_column([], "c")),
            (decoded.pop("i").size, decoded, columns.pop("i")[1], columns, features.decode_column(["1"], "j")),
        ]

    same(program)


def test_encoding_loses_nothing():
    features = Features(n=Value("int8"), m=Value("int8"))
    with pytest.raises(CastError, match="Column 'n', row 1"):
        features.encode_column([1, 1.5], "n")
    with pytest.raises(ColumnError, match="'other'"):
        features.encode_example({"n": 1, "other": 2})
    with pytest.raises(ColumnError, match="lacks the column 'm'"):
        features.encode_batch({"n": [1]})


@pytest.mark.parametrize("depth", [1, 2, 16])
def test_flatten(hf, depth):
    assert repr(every_feature(ours).flatten(depth)) == repr(every_feature(hf).flatten(depth))


def test_flatten_loses_no_column():
    assert list(Features(a={}, b=ours.Audio()).flatten()) == ["a", "b"]
    with pytest.raises(ColumnError, match=r"second column 'a\.b'"):
        Features({"a": {"b": Value("int8")}, "a.b": Value("string")}).flatten()


def test_reorder_fields_as(hf):
    def program(f):
        x, y = f.Value("int8"), f.Value("bool")
        features = f.Features(a=f.List({"x": x, "y": y}, 2), b=f.LargeList({"x": x, "y": y}), c=f.Translation(["en"]))
        for wrong in ({"a": x}, features | {"a": x}, features | {"a": f.List({"x": x})}):
            with pytest.raises(ValueError):
                features.reorder_fields_as(f.Features(wrong))
        model = f.Features(c=features["c"], b=f.LargeList({"y": x, "x": x}), a=f.List({"y": x, "x": x}, 2))
        return repr(features.reorder_fields_as(model)), repr(features)

    assert program(ours) == program(hf)


def test_cast_and_embed_storage(same, write):
    path = write("a.png", png_bytes())

    def program(lib):
        label, image = lib.ClassLabel(names=["x", "y"]), lib.Image()
        with pytest.raises(ValueError):
            label.cast_storage(pa.array([2]))
        stored = image.cast_storage(pa.array([path, None]))
        arrays = [label.cast_storage(pa.array(values)) for values in (["y", None], [1, -1])]
        arrays += [stored, image.embed_storage(stored), image.embed_storage(stored, local_files=False)]
        return [pa.chunked_array([array]) for array in arrays]

    same(program)


def test_pdfs(write):
    pdfplumber = pytest.importorskip("pdfplumber")
    path = write("a.pdf", pdf_bytes("one"))
    with pdfplumber.open(Path(path)) as opened:
        assert lazyset.Dataset.from_dict({"a": [opened]}).features == {"a": Pdf()}
        ds = column([path, pdf_bytes("two"), opened], Pdf())
    copied = ds.map(lambda row: {"b": row["a"]})
    assert copied.features == {"a": Pdf(), "b": Pdf()}
    assert [row["b"].pages[0].extract_text() for row in copied] == ["one", "two", "one"]
    assert column([None], Pdf())[0] == {"a": None}
    with pytest.raises(MediaError, match="decoded as Pdf"):
        column([b"junk"], Pdf())[0]["a"]


def test_a_folder_of_pdfs(write, tmp_path, streaming):
    pytest.importorskip("pdfplumber")
    for name in ("bills", "papers"):
        write(f"set/{name}/a.pdf", pdf_bytes(name))
    ds = lazyset.load_dataset(str(tmp_path / "set"), split="train", streaming=streaming)
    assert [(row["pdf"].pages[0].extract_text(), row["label"]) for row in ds] == [("bills", 0), ("papers", 1)]
