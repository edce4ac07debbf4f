"""Every public method against `datasets`: a table of programs, times a table of inputs."""

import copy
import importlib
import io
import json
import pickle
import random
import sqlite3
from collections.abc import Mapping
from types import SimpleNamespace

import jax
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import sqlalchemy
from helpers import assert_identical, parquet_bytes, run_script

import lazyset
from lazyset import Dataset
from lazyset.errors import DatasetGenerationError

COLUMNS = {
    "id": [3, 1, 2, 5, 4, 0],
    "text": ["b", "a", "b", "c", "a", "b"],
    "label": [0, 1, 1, 0, 0, 1],
    "vector": [[n, n / 2] for n in map(float, range(6))],
    "meta": [{"n": n, "in": {"tag": "xy"[n % 2]}} for n in range(6)],
}
GAPS = {name: [None if n == at else own for n, own in enumerate(COLUMNS[name])] for at, name in enumerate(COLUMNS)}


def build(lib, columns=COLUMNS):
    return lib.Dataset.from_dict(columns).cast_column("label", lib.ClassLabel(names=["neg", "pos"]))


def double(batch):
    return {"id": [n and 2 * n for n in batch["id"]], "size": [len(batch["id"])] * len(batch["id"])}


def seen(value):
    """What a user can see of a result, in terms that `same` compares."""
    kind = type(value).__name__
    if kind == "Dataset":
        shown = value.format | {"columns": sorted(value.format["columns"]), "format_kwargs": None}
        return value, shown
    if isinstance(value, pl.DataFrame | pl.Series):
        frame = pl.DataFrame(value)
        return kind, str(frame.schema), frame.to_dicts()
    if isinstance(value, jax.Array):
        return "jax", np.asarray(value)
    if kind.endswith(("Column", "IterableDataset")):
        return "lazy", seen(list(value))
    if isinstance(value, Mapping) and kind != "Features":
        return {name: seen(member) for name, member in value.items()}
    return list(map(seen, value)) if isinstance(value, list | tuple) else value


def written(export, **options):
    export(buffer := io.BytesIO(), **options)
    return buffer.getvalue()


def after(ds, method, *args, **kwargs):
    getattr(ds, method)(*args, **kwargs)
    return ds


def within(ds, read):
    with ds.formatted_as("numpy", columns=["id"]):
        inside = read(ds)
    return inside, ds


def in_database(ds):
    connection = sqlite3.connect(":memory:")
    return ds.select_columns(["id", "text"]).to_sql("t", connection), connection.execute("select * from t").fetchall()


INPUTS = {
    "plain": build,
    "no rows": lambda lib: build(lib).select([]),
    "nulls": lambda lib: build(lib, GAPS),
    "formatted": lambda lib: build(lib).with_format("numpy", columns=["id", "vector"], output_all_columns=True),
    "shuffled": lambda lib: build(lib).shuffle(seed=1),
    "deferred": lambda lib: build(lib).map(lambda row: {"id": row["id"] + 1}, writer_batch_size=2),
}

# These run on a Dataset and on a DatasetDict.
SHARED = {
    "shape": lambda lib, ds: (ds.shape, ds.num_rows, ds.num_columns, ds.column_names, repr(ds)),
    "cast": lambda lib, ds: ds.select_columns("id").cast(lib.Features(id=lib.Value("float32"))),
    "cast_column": lambda lib, ds: ds.cast_column("id", lib.Value("string")),
    "remove_columns": lambda lib, ds: ds.remove_columns(["id", "meta"]),
    "select_columns": lambda lib, ds: ds.select_columns(["meta", "id"]),
    "rename_column": lambda lib, ds: ds.rename_column("id", "key"),
    "rename_columns": lambda lib, ds: ds.rename_columns({"id": "key", "text": "body"}),
    "map": lambda lib, ds: ds.map(lambda row, n: {"id": n}, with_indices=True, remove_columns="text"),
    "map batched": lambda lib, ds: ds.map(lambda batch: {"id": batch["id"][::-1]}, batched=True, batch_size=4),
    "filter": lambda lib, ds: ds.filter(lambda row: row["text"] == "b"),
    "sort": lambda lib, ds: ds.sort(["text", "id"], reverse=[True, False]),
    "shuffle": lambda lib, ds: ds.shuffle(seed=3),
    "class_encode_column": lambda lib, ds: ds.class_encode_column("text"),
    "align_labels": lambda lib, ds: ds.align_labels_with_mapping({"POS": 0, "NEG": 1}, "label"),
    "flatten": lambda lib, ds: (ds.flatten().with_format(None), ds.flatten(max_depth=2).with_format(None)),
    "flatten_indices": lambda lib, ds: ds.flatten_indices(),
    "unique": lambda lib, ds: ((ds := ds.with_format(None).flatten_indices()).unique("text"), ds.unique("label")),
    "with_format": lambda lib, ds: ds.with_format("numpy", columns=["id"]),
    "torch": lambda lib, ds: ds.with_format("torch", columns=["id"]),
    "set_format": lambda lib, ds: after(ds, "set_format", "pandas"),
    "reset_format": lambda lib, ds: after(ds, "reset_format"),
    "with_transform": lambda lib, ds: ds.with_transform(double, columns=["id"]),
    "set_transform": lambda lib, ds: after(ds, "set_transform", double),
    "with block": lambda lib, ds: ds.__enter__() is ds,
    "copies": lambda lib, ds: (copy.copy(ds), copy.deepcopy(ds), pickle.loads(pickle.dumps(ds))),
}
ON_DATASETS = SHARED | {
    "index": lambda lib, ds: (ds[:2], ds[range(len(ds))], list(ds), len(ds) and (ds[-1], ds.__getitems__([1, 0]))),
    "iter": lambda lib, ds: (list(ds.iter(4)), list(ds.iter(4, drop_last_batch=True))),
    "formatted_as": lambda lib, ds: within(ds, lambda ds: ds[:]),
    "select": lambda lib, ds: (ds.select(range(len(ds))[::-2]), ds.take(min(2, len(ds))), ds.skip(min(2, len(ds)))),
    "shard": lambda lib, ds: (ds.shard(4, 1), ds.shard(4, 1, contiguous=False)),
    "train_test_split": lambda lib, ds: ds.train_test_split(0.5, seed=0),
    "add_column": lambda lib, ds: ds.add_column("new", [{"k": [n]} if n else None for n in range(len(ds))]),
    "add_column array": lambda lib, ds: ds.add_column("new", np.arange(len(ds), dtype="int8")),
    "add_column typed": lambda lib, ds: ds.add_column("new", [1] * len(ds), feature=lib.ClassLabel(names=["a", "b"])),
    "add_item": lambda lib, ds: ds.add_item({name: own[1] for name, own in COLUMNS.items()}),
    "add_item uneven": lambda lib, ds: ds.add_item({"id": None, "new": "x"}),
    "repeat": lambda lib, ds: (ds.repeat(2), ds.repeat(70), ds.repeat(0), ds.repeat(-1)),
    "batch": lambda lib, ds: (ds.batch(4), ds.batch(4, drop_last_batch=True)),
    "batch by column": lambda lib, ds: ds.batch(by_column="label"),
    "to_dict": lambda lib, ds: (ds.to_dict(), ds.to_list()),
    "to_pandas": lambda lib, ds: ds.remove_columns("vector").to_pandas(),
    "to_polars": lambda lib, ds: ds.to_polars(),
    "to_json": lambda lib, ds: list(map(json.loads, written(ds.to_json).splitlines())),
    "to_csv": lambda lib, ds: written(ds.select_columns(["text", "label"]).to_csv),
    "to_parquet": lambda lib, ds: pl.read_parquet(written(ds.to_parquet)),
    "to_sql": lambda lib, ds: in_database(ds),
    "to_iterable_dataset": lambda lib, ds: ds.with_format(None).to_iterable_dataset(),
    "column": lambda lib, ds: [(ds[name], len(ds[name]), ds[name][1:3], ds[name][::-1]) for name in COLUMNS],
    "column items": lambda lib, ds: len(ds) and (ds["id"][-1], ds["vector"][[2, 0]], repr(ds["text"])),
    "column fields": lambda lib, ds: (ds["meta"]["in"]["tag"], ds["meta"]["n"][:2], repr(ds["meta"]["n"].features)),
    "column as a sequence": lambda lib, ds: (
        (text := ds["text"]).count("b"),
        "a" in text and text.index("a"),
        list(reversed(text)),
        text == COLUMNS["text"],
        np.array(ds["label"]),
    ),
    "polars": lambda lib, ds: ((ds := ds.with_format("polars"))[:], ds["id"], list(ds), list(ds.iter(4))),
    "polars map": lambda lib, ds: (
        ds.select_columns(["id", "label"])
        .with_format("polars")
        .map(lambda frame: frame.with_columns(pl.col("id") * 2), batched=True)
        .filter(lambda frame: frame["id"] > 2, batched=True)
    ),
    "jax": lambda lib, ds: ((ds := ds.with_format("jax"))[:], ds["id"][:], list(ds)),
    "transform": lambda lib, ds: ((ds := ds.with_transform(double))[:], list(ds.iter(4)), list(ds), ds["id"][:]),
    "transform some": lambda lib, ds: ((ds := ds.with_transform(double, ["id"], True))[:], list(ds), ds["text"][:]),
    "transformed column": lambda lib, ds: (
        (column := ds.with_transform(lambda batch: {"id": batch["text"]})["id"]),
        column[1:],
        pickle.loads(pickle.dumps(ds.with_transform(double)["id"])),
    ),
    "transform then map": lambda lib, ds: ds.with_transform(double).map(lambda row: {"label": row["size"]}),
    "transform then filter": lambda lib, ds: ds.with_transform(double).filter(lambda row: row["id"] == 4)[:],
    "transform in a torch loader": lambda lib, ds: list(
        importlib.import_module("torch.utils.data").DataLoader(ds.with_transform(double), batch_size=4, collate_fn=list)
    ),
}
ON_SPLITS = SHARED | {
    "formatted_as": lambda lib, splits: within(splits, lambda splits: splits["nulls"][:]),
    "map with_split": lambda lib, splits: splits.map(lambda row, split: {"text": split}, with_split=True),
    "shuffle seeds": lambda lib, splits: splits.shuffle(seeds={name: len(name) for name in splits}),
    "data": lambda lib, splits: {name: own.to_pydict() for name, own in splits.flatten_indices().data.items()},
}


# Where `datasets` raises, skips the step, or merges a null key with its neighbours. There, the answer is checked
# against the same rows in a plain dataset of lazyset's.
FAULTY = {
    "no rows": "cast,cast_column,class_encode_column,align_labels,batch,batch by column,to_sql,to_iterable_dataset,"
    "column as a sequence,jax",
    "formatted": "class_encode_column,align_labels,flatten_indices,data",
    "nulls": "batch by column,column fields",
}


def is_faulty(program, input):
    return program in FAULTY.get(input, "").split(",")


@pytest.mark.parametrize("input", INPUTS)
@pytest.mark.parametrize("program", ON_DATASETS)
def test_dataset(same, program, input):
    run = ON_DATASETS[program]
    if not is_faulty(program, input):
        same(lambda lib: seen(run(lib, INPUTS[input](lib))))
        return
    ds = INPUTS[input](lazyset)
    twin = Dataset.from_dict(ds.to_dict(), ds.features).with_format(**ds.format)
    assert_identical(seen(run(lazyset, ds)), seen(run(lazyset, twin)))


@pytest.mark.parametrize("program", ON_SPLITS)
def test_dataset_dict_with_a_split_for_each_input(same, program):
    inputs = {name.replace(" ", "_"): make for name, make in INPUTS.items() if not is_faulty(program, name)}
    same(lambda lib: seen(ON_SPLITS[program](lib, lib.DatasetDict({name: make(lib) for name, make in inputs.items()}))))


def test_answers_where_datasets_is_faulty():
    empty, gaps = INPUTS["no rows"](lazyset), build(lazyset, GAPS)
    assert empty.cast_column("id", lazyset.Value("int8")).features["id"] == lazyset.Value("int8")
    assert empty.batch(2).features["id"] == lazyset.List(lazyset.Value("int64"))
    assert gaps.batch(by_column="label")["label"] == [[0], [1], [None], [0, 0], [1]]
    assert gaps["meta"]["n"] == [0, 1, 2, 3, None, 5]
    assert gaps.with_format("numpy", columns=["id"]).flatten().format["columns"] == ["id"]
    assert list(gaps.with_format("numpy", columns=["meta"]).flatten()[0]) == ["meta.n", "meta.in.tag"]
    assert gaps.select([1, 0, 2, 3, 4, 5]).unique("text") == [None, "b", "c", "a"]
    assert Dataset.from_dict({"v": [[1], None, [1]]}).unique("v") == [[1], None]
    tags = Dataset.from_dict({"t": [[0, 1], None, [-1]]}, {"t": lazyset.List(gaps.features["label"])})
    assert tags.align_labels_with_mapping({"pos": 0, "neg": 1}, "t")["t"] == [[1, 0], None, [-1]]


def arrow_stream(columns):
    table, sink = pa.table(columns), pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, table.schema) as writer:
        writer.write_table(table)
    return sink.getvalue()


def generate(shards=(1, 2, 3), tag=None):
    yield from ({"n": n, "of": len(shards), "tag": tag, "input_ids": [n]} for n in shards)


@pytest.fixture
def files(write, jsonl, tmp_path):
    connection = sqlite3.connect(tmp_path / "rows.db")
    connection.executescript(
        "create table t (a int, b real, c blob); insert into t values (1, 0.5, x'00'), (2, null, null);"
        'create table "two words" as select a from t;'
    )
    yield SimpleNamespace(
        csv=write("rows.csv", "a,b\n1,0.5\n2,\n"),
        json=jsonl("rows.jsonl", [{"a": 1, "m": {"x": [1]}}, {"a": None, "m": None}]),
        object=write("object.json", '{"rows": [{"a": 1}]}'),
        text=write("rows.txt", "x\n\ny\n"),
        parquet=write("rows.parquet", parquet_bytes(GAPS)),
        arrow=write("rows.arrow", arrow_stream(GAPS).to_pybytes()),
        indices=write("indices.arrow", arrow_stream({"indices": pa.array([2, 0], pa.uint64())}).to_pybytes()),
        connection=connection,
        uri=f"sqlite:///{tmp_path}/rows.db",
    )
    connection.close()


SOURCES = [
    lambda lib, at: ((ds := lib.Dataset.from_csv(at.csv, split="test")), str(ds.split)),
    lambda lib, at: lib.Dataset.from_csv([at.csv] * 2, usecols=["a"], keep_in_memory=True),
    lambda lib, at: (lib.Dataset.from_json({"x": at.json}), lib.Dataset.from_json(at.object, field="rows")),
    lambda lib, at: lib.Dataset.from_parquet(at.parquet, columns=["id", "meta"], filters=[("id", ">", 1)]),
    lambda lib, at: (lib.Dataset.from_text(at.text), lib.Dataset.from_text(at.text, sample_by="paragraph")),
    lambda lib, at: (lib.DatasetDict.from_csv({"x": at.csv}), lib.DatasetDict.from_csv(at.csv)),
    lambda lib, at: (lib.DatasetDict.from_json({"x": at.json}), lib.DatasetDict.from_text({"x": at.text})),
    lambda lib, at: lib.DatasetDict.from_parquet({"x": at.parquet, "y": [at.parquet] * 2}, columns=["meta"]),
    lambda lib, at: ((ds := lib.Dataset.from_file(at.arrow)), ds.cache_files, lib.DatasetDict(x=ds).cache_files),
    lambda lib, at: ((ds := lib.Dataset.from_file(at.arrow, None, None, at.indices, True)), ds.cache_files),
    lambda lib, at: (lib.DatasetDict(x=build(lib)).cleanup_cache_files(), build(lib).cache_files),
    lambda lib, at: lib.Dataset.from_buffer(arrow_stream(GAPS), indices_buffer=arrow_stream({"i": np.uint64([4])})),
    lambda lib, at: lib.Dataset.from_buffer(arrow_stream(pa.table(GAPS)[:0])),
    lambda lib, at: (lib.Dataset.from_list(build(lib, GAPS).to_list()), lib.Dataset.from_polars(pl.DataFrame(GAPS))),
    lambda lib, at: lib.Dataset.from_pandas(build(lib).to_pandas().drop(columns="text")),
    lambda lib, at: ((ds := lib.Dataset.from_generator(generate, split="test")), str(ds.split)),
    lambda lib, at: lib.Dataset.from_generator(generate, lib.Features(n=lib.Value("int8"), more=lib.Value("bool"))),
    lambda lib, at: lib.Dataset.from_generator(generate, gen_kwargs={"shards": [1, 2, 3], "tag": "x"}),
    lambda lib, at: lib.Dataset.from_generator(generate, gen_kwargs={"shards": [4, 5, 6]}, num_proc=2),
    lambda lib, at: lib.Dataset.from_sql("select * from t where a > ?", at.connection, params=(0,)),
    lambda lib, at: lib.Dataset.from_sql("select a from t", at.connection, lib.Features(a=lib.Value("int8"))),
    lambda lib, at: lib.Dataset.from_sql("select a from t where a > :n", at.uri, params={"n": 1}),
    lambda lib, at: (lib.Dataset.from_sql("t", at.uri, columns=["c"]), lib.Dataset.from_sql("two words", at.uri)),
    lambda lib, at: lib.Dataset.from_sql("t", sqlalchemy.create_engine(at.uri)),
    lambda lib, at: build(lib).align_labels_with_mapping({"pos": "0", "neg": "1"}, "label"),
    lambda lib, at: lib.Dataset.from_list([]).add_item({"a": None}).add_item({"a": "x"}),
    lambda lib, at: (
        lib.Dataset.from_dict({"a": [{"path": "x", "bytes": b"1"}]}).cast_column("a", lib.Image(decode=False)).flatten()
    ),
    lambda lib, at: [getattr(build(lib), name) for name in ("description", "citation", "homepage", "license", "split")],
]


@pytest.mark.parametrize("program", SOURCES)
def test_sources(same, files, program):
    same(lambda lib: seen(program(lib, files)))


def test_a_generators_workers_may_find_different_types():
    ds = Dataset.from_generator(generate, gen_kwargs={"shards": [1, 2.5]}, num_proc=2)
    assert_identical(ds["n"], [1.0, 2.5])
    with pytest.raises(ValueError, match="num_proc"):
        Dataset.from_generator(generate, num_proc=-1)


def test_a_failing_source_is_a_generation_error(files):
    with pytest.raises(DatasetGenerationError, match="TypeError"):
        Dataset.from_generator(generate, gen_kwargs={"shards": 1})
    for statement in ("select nope", "delete from t where 0"):
        with pytest.raises(DatasetGenerationError):
            Dataset.from_sql(statement, files.connection)
    assert Dataset.from_sql("select a from t where a > ?", files.uri, params=[5]).shape == (0, 1)


@pytest.mark.parametrize(
    ("error", "program"),
    [
        (ValueError, lambda lib, ds: ds.add_column("id", range(6))),
        (ValueError, lambda lib, ds: ds.add_column("new", [1])),
        (ValueError, lambda lib, ds: ds.add_item({"id": 1.5})),
        (TypeError, lambda lib, ds: ds.add_item({"meta": {"other": 1}})),
        (ValueError, lambda lib, ds: ds.repeat(None)),
        (ValueError, lambda lib, ds: ds.batch()),
        (ValueError, lambda lib, ds: ds.unique("nope")),
        (KeyError, lambda lib, ds: ds.align_labels_with_mapping({"pos": 0}, "label")),
        (ValueError, lambda lib, ds: ds.with_transform(double, columns=["nope"])),
        (TypeError, lambda lib, ds: ds.with_transform(len)[0]),
        (KeyError, lambda lib, ds: ds.with_transform(double)["text"][0]),
        (IndexError, lambda lib, ds: ds["id"][6]),
        (ValueError, lambda lib, ds: ds["id"]["field"]),
        (KeyError, lambda lib, ds: lib.DatasetDict(train=ds)[0]),
        (TypeError, lambda lib, ds: lib.DatasetDict(train=[1]).map(dict)),
        (TypeError, lambda lib, ds: lib.Dataset.from_generator(generate())),
        (FileNotFoundError, lambda lib, ds: lib.Dataset.from_csv("absent.csv")),
        (FileNotFoundError, lambda lib, ds: lib.Dataset.from_file("absent.arrow")),
    ],
)
def test_errors_have_the_types_of_datasets(hf, error, program):
    for lib in (lazyset, hf):
        with pytest.raises(error):
            program(lib, build(lib))


def test_a_cached_result_depends_on_all_that_a_captured_dataset_shows():
    def through(other):
        return Dataset.from_dict({"n": [0]}).map(lambda row: {"n": other[0]["id"]})[0]["n"]

    ds = build(lazyset)
    assert [through(ds.with_transform(each)) for each in (double, dict)] == [6, 3]
    assert len({through(ds.map(lambda row: {"id": random.random()})) for _ in range(2)}) == 2


@pytest.mark.parametrize(
    ("path", "names"),
    [
        *lazyset.compat.aliases._PUBLIC_NAMES.items(),
        ("builder", "DatasetGenerationError"),
        ("combine", "concatenate_datasets interleave_datasets"),
        ("config", "HF_DATASETS_CACHE HF_DATASETS_OFFLINE HF_ENDPOINT DATASET_INFO_FILENAME TORCH_AVAILABLE"),
        ("data_files", "EmptyDatasetError"),
        ("distributed", "split_dataset_by_node"),
        ("exceptions", "DatasetsError DatasetNotFoundError DataFilesNotFoundError DatasetGenerationError"),
        ("features", "Features Value ClassLabel Sequence Image"),
        ("fingerprint", "Hasher"),
        ("formatting.formatting", "LazyBatch LazyRow"),
        ("load", "load_dataset load_dataset_builder"),
        ("search", "FaissIndex MissingIndex"),
        ("utils.logging", "get_logger set_verbosity_error tqdm ERROR"),
    ],
)
def test_submodules_have_the_names_of_datasets(hf, path, names):
    for package in ("lazyset", "datasets"):
        module = importlib.import_module(f"{package}.{path}")
        assert [name for name in names.split() if not hasattr(module, name)] == []


def test_config_acts_on_the_settings_or_warns(setting, tmp_path):
    setting(cache=None, retries=1, progress_bars=False)
    config = pickle.loads(pickle.dumps(lazyset.config))
    config.HF_DATASETS_CACHE, config.STREAMING_READ_MAX_RETRIES = str(tmp_path), 40
    assert (config.HF_DATASETS_CACHE, lazyset.settings.retries) == (tmp_path, 40)
    assert build(lazyset).map(lambda row: {"n": 1}).cache_files[0]["filename"].startswith(str(tmp_path))
    assert lazyset.logging.tqdm([]).disable
    with pytest.warns(UserWarning, match="changes nothing"):
        config.MAX_SHARD_SIZE = "1GB"


def test_hasher_tells_functions_apart_by_what_they_capture(same):
    def program(lib):
        hasher = lib.fingerprint.Hasher
        digests = [hasher.hash(lambda row, n=n: n) for n in (1, 1, 2)]
        (running := hasher()).update(digests)
        return len(set(digests)), len(running.hexdigest()), len(hasher.hash_bytes(b"x"))

    same(program)


@pytest.mark.parametrize(
    ("use", "alternative"),
    [
        (lambda: type("Mine", (lazyset.GeneratorBasedBuilder,), {}), "from_generator"),
        (lambda: lazyset.Nifti(), "with_transform"),
        (lambda: Dataset.from_spark(None), "Parquet"),
        (lambda: build(lazyset).to_tf_dataset(), "numpy"),
        (lambda: build(lazyset).add_elasticsearch_index("text"), "add_faiss_index"),
    ],
)
def test_what_is_absent_names_an_alternative(use, alternative):
    with pytest.raises(NotImplementedError, match=alternative):
        use()
    assert not hasattr(lazyset, "never_existed")


def test_idioms_about_features(same):
    def program(lib):
        ds = lib.Dataset.from_dict(pd.DataFrame({"y": [0, 1], "ids": [[1], [2]]})).class_encode_column("y")
        ds.features["z"] = lib.Value("int8")
        flagged = ds.map(lambda row: {"y": row["ids"] == [1]})
        kinds = [(isinstance(own, lib.Sequence), own._type) for own in ds.features.values()]
        return ds, flagged, kinds, ds.features["y"]._str2int

    same(program)


def test_editing_the_infos_features_is_not_passed_over():
    ds = lazyset.Dataset.from_dict({"y": [0]})
    ds.info.features["y"] = lazyset.ClassLabel(2)
    with pytest.warns(UserWarning, match="cast"):
        ds.shuffle()


def test_one_new_fingerprint_does_not_make_the_cache_confuse_splits():
    splits = lazyset.DatasetDict(a=Dataset.from_dict({"n": [1]}), b=Dataset.from_dict({"n": [2]}))

    def looked_up(table):
        return Dataset.from_dict({"row": [0]}).map(lambda row: table[row["row"]])[0]["n"]

    assert list(map(looked_up, splits.flatten_indices(new_fingerprint="v1").values())) == [1, 2]


def test_a_negative_fraction_is_refused_by_name():
    with pytest.raises(ValueError, match="fraction must be"):
        build(lazyset).sample(fraction=-0.01)


@pytest.mark.parametrize(
    "first_use",
    [
        "lazyset.Dataset",
        "from lazyset import *; Dataset",
        "assert 'load_dataset' in dir(lazyset)",
        "lazyset.tqdm",
        "lazyset.config.HF_DATASETS_CACHE",
        "from lazyset.config import HF_DATASETS_CACHE",
        "from lazyset.arrow_dataset import Dataset; assert Dataset is lazyset.Dataset",
        "from lazyset.features.features import Value; assert Value is lazyset.Value",
        "import lazyset.utils.logging; lazyset.utils.logging.tqdm",
        pytest.param("import lazyset.loader; assert lazyset.loader.__file__", marks=pytest.mark.torch),
        "with contextlib.suppress(ModuleNotFoundError): import lazyset.absent; sys.exit(1)",
    ],
)
def test_any_first_use_works_and_loads_no_engine(tmp_path, first_use):
    source = f"""
        import contextlib, sys
        import lazyset
        {first_use}
        assert lazyset.__version__ and not {{"polars", "duckdb"}} & sys.modules.keys()
        assert sys.modules["lazyset.arrow_dataset"].Dataset is lazyset.Dataset
    """
    run_script(tmp_path, source)


def test_it_can_be_registered_under_the_name_of_datasets(tmp_path):
    source = """
        import sys
        import lazyset
        sys.modules["datasets"] = lazyset
        import datasets.config
        from datasets.arrow_dataset import Dataset
        from datasets.utils.logging import disable_progress_bar

        assert Dataset is lazyset.Dataset and datasets.config.settings is lazyset.settings
        disable_progress_bar()
        assert Dataset.from_dict({"a": [1]}).map(lambda row: {"b": 2})[0] == {"a": 1, "b": 2}
    """
    run_script(tmp_path, source)
