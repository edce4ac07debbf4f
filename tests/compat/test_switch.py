"""`install()` and `lazyset run`, and features on their way between the two libraries."""

import copy
import dataclasses
import io
import json
import os
import pickle
import subprocess
import sys
import textwrap
import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import assert_identical, column, png_bytes

import lazyset
from lazyset.errors import DatasetGenerationError, FallbackWarning


@pytest.fixture
def switched(hf):
    lazyset.install()
    yield hf
    lazyset.uninstall()


@pytest.fixture
def python(tmp_path):
    def run(source, *before, after=()):
        (tmp_path / "job.py").write_text(textwrap.dedent(source))
        command = [sys.executable, *before, *after] if after else [sys.executable, *before, "job.py", "--steps", "3"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=200, check=False)

    return run


def test_entry_points_give_our_datasets_until_uninstalled(hf, jsonl, tmp_path):
    path, before, environment = jsonl("a.jsonl", [{"id": 1}, {"id": 2}]), hf.load_dataset, dict(os.environ)
    makers = [
        lambda: hf.load_dataset(
            "json", data_files=path, split=hf.Split.TRAIN, download_mode=hf.DownloadMode.FORCE_REDOWNLOAD
        ),
        lambda: hf.Dataset.from_dict(
            {"id": [1, 2]}, info=hf.DatasetInfo("Two", features=hf.Features(id=hf.Value("int8")))
        ),
        lambda: hf.Dataset.from_json(path),
        lambda: hf.Dataset.from_generator(lambda: iter([{"id": 1}, {"id": 2}])),
        lambda: hf.DatasetDict.from_json({"a": path})["a"],
        lambda: hf.IterableDataset.from_list([{"id": 1}, {"id": 2}]),
        lambda: hf.concatenate_datasets([hf.Dataset(pa.table({"id": [1]})), hf.Dataset.from_dict({"id": [2]})]),
        lambda: hf.distributed.split_dataset_by_node(hf.Dataset.from_dict({"id": [1, 2, 3, 4]}), 0, 2),
    ]
    import datasets.distributed  # noqa: F401

    lazyset.install()
    lazyset.install()
    try:
        made, kept = [make() for make in makers], hf.load_dataset
    finally:
        lazyset.uninstall()
    assert {type(each).__module__.partition(".")[0] for each in made} == {"lazyset"}
    assert all(column(each) == [1, 2] for each in made) and made[1].description == "Two"
    assert hf.load_dataset is before and dict(os.environ) == environment
    assert type(kept("json", data_files=path)) is hf.DatasetDict
    assert {type(make()).__module__.partition(".")[0] for make in makers} == {"datasets"}


def test_calls_within_datasets_and_subclasses_stay_real(switched):
    class Mine(switched.Dataset):
        pass

    real = switched.Dataset.from_dict({"id": [1, 2]}).to_hf()
    derived = real.add_item({"id": 3}), real.map(lambda row: row), switched.concatenate_datasets([real, real])
    assert all(type(each) is switched.Dataset for each in (real, *derived))
    assert type(Mine.from_dict({"id": [1]})) is Mine


def test_what_lazyset_cannot_do_falls_back_with_one_notice(switched, write):
    path = write("a.csv", "a , b\n1 , 2\n")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        for _ in range(2):
            ds = switched.load_dataset("csv", data_files=path, sep=r"\s*,\s*", engine="python", split="train")
    assert type(ds) is switched.Dataset and ds[0] == {"a": 1, "b": 2}
    assert [each.category for each in caught].count(FallbackWarning) == 1


def test_bad_data_does_not_fall_back(switched, write):
    with pytest.raises(DatasetGenerationError, match="cut off"):
        switched.load_dataset("csv", data_files=write("a.csv", "a,b\n1,2\n3"))


def test_a_saved_dict_is_left_to_datasets(switched, tmp_path):
    lazyset.DatasetDict(train=lazyset.Dataset.from_dict({"id": [1]})).save_to_disk(tmp_path / "saved")
    with pytest.warns(FallbackWarning, match="load_from_disk"):
        assert column(switched.load_dataset(str(tmp_path / "saved"), split="train")) == [1]


def test_errors_are_caught_under_the_names_of_either_library(switched, write, jsonl):
    uneven = [jsonl("a.jsonl", [{"a": 1}]), jsonl("b.jsonl", [{"b": 1}])]
    theirs = switched.exceptions
    for files, kinds in [
        (write("bad.jsonl", '{"a": 1}\n{"a"'), (DatasetGenerationError, theirs.DatasetGenerationError)),
        (uneven, (lazyset.SchemaError, theirs.DatasetGenerationError)),
    ]:
        with pytest.raises(theirs.DatasetsError) as caught:
            switched.load_dataset("json", data_files=files)
        for error in (caught.value, pickle.loads(pickle.dumps(caught.value))):
            assert all(issubclass(type(error), kind) for kind in kinds) and str(error) == str(caught.value)


def test_a_missing_index_is_caught_under_its_name_in_datasets(hf):
    ours = lazyset.Dataset.from_dict({"id": [1]})
    lazyset.install()
    try:
        for rows in (ours, ours.to_hf()):
            with pytest.raises(hf.search.MissingIndex):
                rows.get_index("absent")
    finally:
        lazyset.uninstall()
    assert not issubclass(lazyset.errors.MissingIndex, hf.search.MissingIndex)


def test_what_was_turned_off_before_stays_off(hf):
    assert lazyset.is_caching_enabled() and not hf.is_caching_enabled()
    lazyset.install()
    while_switched = lazyset.is_caching_enabled()
    lazyset.uninstall()
    assert lazyset.is_caching_enabled() and not while_switched


def test_the_hub_is_not_asked_while_datasets_is_offline(switched, hub, monkeypatch, jsonl):
    monkeypatch.setattr(switched.config, "HF_HUB_OFFLINE", True)
    with pytest.raises(ConnectionError, match="Offline"):
        switched.load_dataset("owner/name")
    assert not hub.requests
    assert type(switched.load_dataset("json", data_files=jsonl("a.jsonl", [{"id": 1}]))) is lazyset.DatasetDict


def test_the_real_constructor_takes_our_table_info_and_split(switched, tmp_path):
    features = switched.Features(label=switched.ClassLabel(names=["a", "b"]), grid=switched.Array2D((1, 1), "int8"))
    ours = switched.Dataset.from_dict({"label": [1], "grid": [[[2]]]}, features, split=switched.Split.TEST)
    switched.Dataset(ours.data, ours.info, split=ours.split).save_to_disk(tmp_path / "saved")
    assert_identical(saved := switched.load_from_disk(tmp_path / "saved"), ours)
    assert_identical(switched.Dataset(switched.table.concat_tables([ours.data] * 2)), ours.repeat(2))
    assert (saved.split, ours._estimate_nbytes(), ours._format_type) == ("test", ours.data.nbytes, None)


def test_their_features_encode_our_column_of_uneven_lists(switched):
    rows = switched.Dataset.from_dict(columns := {"tags": [["a"], ["b", "c"]]})
    assert switched.Features(rows.features).encode_batch({"tags": rows["tags"]}) == columns


def test_a_real_dataset_joins_our_dict(switched, jsonl):
    splits, real = switched.load_dataset("json", data_files=jsonl("a.jsonl", [{"id": 1}])), pa.table({"id": [2]})
    splits["test"] = switched.Dataset(real)
    splits.update(more=switched.Dataset(real))
    assert [column(rows) for rows in splits.map(lambda row: {"id": -row["id"]}).values()] == [[-1], [-2], [-2]]


def test_columns_and_infos_pass_for_theirs(switched, jsonl):
    rows = switched.load_dataset("json", data_files=jsonl("a.jsonl", [{"id": 1}]), split="train")
    assert isinstance(rows["id"], switched.Column) and isinstance(rows.info, switched.DatasetInfo)
    assert isinstance(rows.info.splits["train"], switched.SplitInfo)
    assert pickle.loads(pickle.dumps(rows.info)) == rows.info == dataclasses.replace(rows.info)


@pytest.mark.parametrize("step", [lambda s: s, lambda s: s.map(dict).shuffle(seed=0), lambda s: s.take(9)])
def test_ranks_beyond_the_shards_may_stand_down(switched, write, step):
    files = [write(f"{n}.jsonl", "".join(f'{{"id": {n * 4 + i}}}\n' for i in range(4))) for n in range(2)]
    builder = switched.load_dataset_builder("json", data_files=files)
    for stream in map(
        step, (builder.as_streaming_dataset("train"), builder.as_dataset("train").to_iterable_dataset(2))
    ):
        shares = [column(stream.shard(5, rank, contiguous=False)) for rank in range(5)]
        assert sorted(shares[0] + shares[1]) == list(range(8)) and not any(shares[2:])
    ours = lazyset.load_dataset("json", data_files=files, split="train", streaming=True)
    assert all(list(ours.shard(4, rank)) for rank in range(4))


SPAWNING = """
    import multiprocessing, os, sys
    os.environ["HF_DATASETS_CACHE"] = "late"
    from datasets import Dataset, config

    def library(_=None):
        return type(Dataset.from_dict({"a": [1]})).__module__.partition(".")[0]

    if __name__ == "__main__":
        with multiprocessing.get_context("spawn").Pool(1) as pool:
            print(library(), *pool.map(library, [0]), config.HF_DATASETS_CACHE, *sys.argv[1:])
        sys.exit(7)
"""


@pytest.mark.parametrize("after", [(), ("-m", "job", "--steps", "3")], ids=["script", "module"])
def test_the_launcher_switches_a_program_and_its_spawned_workers(python, after):
    done = python(SPAWNING, "-m", "lazyset", "run", after=after)
    assert (done.stdout.split(), done.returncode) == (["lazyset", "lazyset", "late", "--steps", "3"], 7), done.stderr


def test_a_name_that_was_imported_earlier_is_switched_and_another_sitecustomize_still_runs(python, write, monkeypatch):
    site = os.path.dirname(write("site/sitecustomize.py", "print('site')"))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([site, os.environ.get("PYTHONPATH", "")]))
    done = python("""
        from datasets import concatenate_datasets
        import lazyset, subprocess, sys
        lazyset.install()
        print(type(concatenate_datasets([lazyset.Dataset.from_dict({"a": [1]})])) is lazyset.Dataset, flush=True)
        subprocess.run([sys.executable, "-c", "import sys; print('lazyset' in sys.modules)"])
    """)
    assert done.stdout.split() == ["site", "True", "site", "False"], done.stderr


def test_without_datasets_the_name_is_lazysets(python):
    done = python("""
        import importlib.util, lazyset.compat.switch as switch, lazyset
        switch.find_spec = lambda name: None
        lazyset.install()
        from datasets.features import Value
        print(Value is lazyset.Value, importlib.util.find_spec("datasets.nothing"))
    """)
    assert done.stdout.split() == ["True", "None"], done.stderr


FEATURES = {
    "value": (lambda lib: lib.Value("int8"), 1),
    "label": (lambda lib: lib.ClassLabel(names=["a", "b"]), 1),
    "list": (lambda lib: lib.List(lib.ClassLabel(names=["a", "b"])), [0, 1]),
    "fixed": (lambda lib: lib.List(lib.Value("float32"), length=2), [0.5, 1.0]),
    "large": (lambda lib: lib.LargeList(lib.Value("string")), ["x"]),
    "struct": (
        lambda lib: {"a": lib.Value("string"), "b": lib.List({"c": lib.Value("int32")})},
        {"a": "x", "b": [{"c": 1}]},
    ),
    "array": (lambda lib: lib.Array2D((1, 2), "int32"), [[1, 2]]),
    "json": (lambda lib: lib.Json(), {"a": [1]}),
    "image": (lambda lib: lib.Image(decode=False), {"bytes": png_bytes(), "path": None}),
    "translation": (lambda lib: lib.Translation(["de", "en"]), {"de": "ja", "en": "yes"}),
}


@pytest.mark.parametrize("name", FEATURES)
def test_features_cross_both_ways(hf, name, tmp_path):
    make, value = FEATURES[name]
    ours, theirs = make(lazyset), make(hf)
    assert isinstance(ours, type(theirs)) and isinstance(theirs, type(ours)) and ours == theirs and theirs == ours
    assert type(pickle.loads(pickle.dumps(ours))) is type(copy.deepcopy(ours)) is type(ours)
    for lib, other in ((hf, lazyset), (lazyset, hf)):
        ds = lib.Dataset.from_dict({"x": [value, value]}, features=other.Features(x=make(other)))
        assert type(ds) is lib.Dataset
        ds = lib.concatenate_datasets([ds, ds]).map(lambda row: {"y": 1}).remove_columns("y")
        ds.save_to_disk(folder := tmp_path / lib.__name__)
        assert ds[0] == {"x": value}
        # A Translation of ours is a dict, and `datasets` makes a plain struct of it.
        assert hf.load_from_disk(folder).features == hf.Features(x=theirs) or (lib, name) == (hf, "translation")


def test_an_image_feature_of_ours_decodes_in_their_dataset(hf):
    ds = hf.Dataset.from_dict({"x": [png_bytes(3)]}).cast_column("x", lazyset.Image())
    assert ds[0]["x"].width == 3 and isinstance(lazyset.Features(), hf.Features)


def test_asdict_gives_what_it_gives_in_datasets(hf):
    for make, _ in FEATURES.values():
        if dataclasses.is_dataclass(make(hf)):
            ours = dataclasses.asdict(make(lazyset))
            assert ours.pop("format", None) is None and ours == dataclasses.asdict(make(hf))  # Only our Image has one.
    features = lazyset.Features({name: make(lazyset) for name, (make, _) in FEATURES.items()})
    info = lazyset.DatasetInfo(description="x", features=features, splits={"train": {"num_examples": 2}})
    assert lazyset.DatasetInfo.from_dict(json.loads(json.dumps(dataclasses.asdict(info)))) == info


@dataclasses.dataclass
class Shouted:
    stored: pa.DataType
    decode: bool = True

    def __call__(self):
        return self.stored

    def encode_example(self, value):
        return {pa.string(): value, pa.list_(pa.string()): [value]}.get(self.stored, {"word": value})

    def decode_example(self, value, token_per_repo_id=None):
        return str(value).upper()


@pytest.mark.parametrize(
    ("stored", "shown"),
    [(pa.string(), "HEY"), (pa.list_(pa.string()), "['HEY']"), (pa.struct({"word": pa.string()}), "{'WORD': 'HEY'}")],
)
def test_a_feature_of_ones_own_encodes_and_decodes(stored, shown):
    features = lazyset.Features(word=Shouted(stored), id=lazyset.Value("int64"))
    ds = lazyset.Dataset.from_dict({"word": ["hey"] * 3000, "id": range(3000)}, features=features)
    assert isinstance(ds.features["word"], Shouted) and ds.features["word"].stored == stored
    for rows in (ds, ds.to_iterable_dataset(), pickle.loads(pickle.dumps(ds.shuffle(seed=0).filter("id < 9")))):
        mapped = rows.map(lambda row: {"seen": row["word"]})
        assert {(row["word"], row["seen"]) for row in mapped} == {(shown, shown)}
    assert ds.cast_column("word", Shouted(stored, decode=False))[0]["word"] == Shouted(stored).encode_example("hey")


@dataclasses.dataclass
class Reversed:
    decode: bool = True
    _type: str = dataclasses.field(default="Reversed", init=False)

    def __call__(self):
        return pa.string()

    def decode_example(self, value, token_per_repo_id=None):
        return value[::-1]


def test_a_registered_feature_of_ones_own_crosses_to_datasets(hf, monkeypatch):
    features = lazyset.Features(a=Reversed(), b={"c": lazyset.List(Reversed())})
    ours = lazyset.Dataset.from_dict({"a": ["on"], "b": [{"c": ["ab"]}]}, features)
    assert ours.to_hf()[0] == {"a": "on", "b": {"c": ["ab"]}}
    monkeypatch.setitem(hf.features.features._FEATURE_TYPES, "Reversed", Reversed)
    assert ours.to_hf()[0] == ours[0] == lazyset.Dataset.from_hf(ours.to_hf())[0] == {"a": "no", "b": {"c": ["ba"]}}


@pytest.mark.parametrize("orient", ["columns", "table"])
@pytest.mark.parametrize("options", [{}, {"indent": 2, "batch_size": 1}])
def test_the_other_orients_give_what_pandas_reads_from_datasets(hf, orient, options):
    def read(lib, **more):
        ds = lib.Dataset.from_dict({"n": [1, 2], "é": ["x", None], "f": [0.5, 1.0], "b": [True, False]})
        ds.to_json(sink := io.BytesIO(), orient=orient, lines=False, **more)
        return pd.read_json(io.BytesIO(sink.getvalue()), orient=orient).astype(object).fillna("").to_dict()

    assert read(lazyset, **options) == read(hf)


def test_a_concatenation_keeps_every_licence():
    parts = [lazyset.Dataset.from_dict({"n": [1]}, info=lazyset.DatasetInfo(license=name)) for name in ("", "a", "b")]
    assert lazyset.concatenate_datasets(parts).license == lazyset.interleave_datasets(parts).license == "a\n\nb"


def test_a_fingerprint_follows_the_transform():
    ds = lazyset.Dataset.from_dict({"n": [1]})
    plain, transformed = ds._fingerprint, [ds.with_transform(each) for each in (dict, dict, lambda batch: batch)]
    assert [each._fingerprint == transformed[0]._fingerprint for each in (ds, *transformed)] == [
        False,
        True,
        True,
        False,
    ]
    assert transformed[0].with_format()._fingerprint == plain


def test_an_array_column_in_pandas_is_one_array_and_goes_back():
    features = lazyset.Features(grid=lazyset.Array2D((2, 1), "float32"))
    frame = lazyset.Dataset.from_dict({"grid": np.arange(6).reshape(3, 2, 1)}, features=features).to_pandas()
    assert frame["grid"].to_numpy().shape == (3, 2, 1) and "4." in repr(frame)
    chosen = pd.concat([frame.iloc[[2]], frame[frame.index == 0]], ignore_index=True)
    assert_identical(
        lazyset.Dataset.from_pandas(chosen, features=features)[:], {"grid": [[[4.0], [5.0]], [[0.0], [1.0]]]}
    )


def test_raw_pcm_audio_becomes_a_sound(write):
    samples = np.array([0, 16384, -16384], "<i2").tobytes()
    values = [
        {"path": write("a.pcm", samples), "sampling_rate": 8000},
        {"path": "b.pcm", "bytes": samples, "sampling_rate": 8000},
    ]
    ds = lazyset.Dataset.from_dict({"a": values}, features=lazyset.Features(a=lazyset.Audio()))
    assert [row["a"]["array"].tolist() for row in ds] == [[0, 0.5, -0.5]] * 2


def test_a_faiss_index_stands_alone(hf, tmp_path):
    index = lazyset.search.FaissIndex(string_factory="Flat")
    index.add_vectors(np.array([[0, 9], [5, 0]], "float32"))
    index.add_vectors(lazyset.Dataset.from_dict({"v": [[4.0, 1.0]]}), column="v")
    index.save(path := tmp_path / "index")
    for loaded in (lazyset.search.FaissIndex.load(path), hf.search.FaissIndex.load(path)):
        assert loaded.search(np.array([4, 1], "float32"), k=2).indices.tolist() == [2, 1]


def test_a_prepared_builder_tells_its_files_and_sizes(jsonl):
    builder = lazyset.load_dataset_builder("json", data_files=(path := jsonl("a.jsonl", [{"id": 1}] * 7)))
    builder.download_and_prepare()
    assert (builder.config.data_files, builder.info.splits["train"].num_examples) == ({"train": [path]}, 7)


def test_resolved_features_outlast_later_steps():
    stream = lazyset.IterableDataset.from_generator(lambda: [{"a": 1}])._resolve_features()
    assert stream.shuffle(seed=0).with_format("numpy").map(lambda row: {"b": 2}).column_names == ["a", "b"]
