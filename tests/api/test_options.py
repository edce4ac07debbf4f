"""An unknown option names the method that was called, and the nearest option."""

import sqlite3

import numpy as np
import pytest

import lazyset
from lazyset import Dataset, DatasetDict, IterableDataset
from lazyset.errors import UnsupportedError


def indexed(ds):
    return ds.add_column("vector", [[1.0]]).add_faiss_index("vector")


def loader(*args, **options):
    from lazyset.loader import DataLoader

    return DataLoader(*args, **options)


CALLS = [
    *[
        (f"{rows}.{call}", nearest, TypeError)
        for rows in ("ds", "stream")
        for call, nearest in [
            ("to_parquet('out', compresion='zstd')", "compression"),
            ("to_parquet('out', partition_cols=['id'])", "partition_by"),
            ("to_json('out', line=True)", "lines"),
            ("to_json('out', max_shard_sise=1)", "max_shard_size"),
            ("to_csv('out', seps=';')", "sep"),
            ("to_sql('t', sqlite3.connect(':memory:'), if_exist='replace')", "if_exists"),
        ]
    ],
    ("ds.with_format('numpy', dtpye='int8')", "dtype", TypeError),
    ("ds.set_format('torch', devise='cpu')", "device", TypeError),
    ("ds.with_format('pandas', column=['id'])", "columns", TypeError),
    ("ds.formatted_as(None, column=['id']).__enter__()", "columns", TypeError),
    ("DatasetDict(train=ds).with_format('numpy', dtpye='int8')", "dtype", TypeError),
    ("Dataset.from_generator(list, gen_kwarg={})", "gen_kwargs", TypeError),
    ("Dataset.from_sql('t', None, param=[])", "params", TypeError),
    ("indexed(ds).search('vector', np.ones(1), param=None)", "params", TypeError),
    ("indexed(ds).get_nearest_examples_batch('vector', np.ones((1, 1)), param=None)", "params", TypeError),
    ("lazyset.get_dataset_config_names('.', tokn='')", "token", TypeError),
    ("lazyset.load_dataset_builder('.').download_and_prepare(num_procs=2)", "num_proc", TypeError),
    ("lazyset.load_dataset('.', streamng=True)", "streaming", UnsupportedError),
    ("lazyset.load_dataset('csv', data_files='a.csv', seps=';')", "sep", UnsupportedError),
    ("lazyset.load_dataset('.', file_col='f')", "file_column", UnsupportedError),
    ("lazyset.load_dataset('imagefolder', data_dir='.', drop_label=True)", "drop_labels", UnsupportedError),
    ("lazyset.load_dataset_builder('.', data_file='a.csv')", "data_files", UnsupportedError),
    ("lazyset.get_dataset_split_names('.', revison='a')", "revision", UnsupportedError),
    ("lazyset.get_dataset_infos('.', revison='a')", "revision", UnsupportedError),
    ("Dataset.from_csv('a.csv', seps=';')", "sep", UnsupportedError),
    ("Dataset.from_parquet('a.csv', column=[])", "columns", UnsupportedError),
    ("IterableDataset.from_json('a.csv', fields='a')", "field", UnsupportedError),
    ("DatasetDict.from_text({'train': 'a.csv'}, sampleby='line')", "sample_by", UnsupportedError),
]


@pytest.fixture
def names(tmp_path, monkeypatch, write):
    monkeypatch.chdir(tmp_path)
    write("a.csv", "id\n1\n")
    ds = Dataset.from_dict({"id": [1]})
    classes = {each.__name__: each for each in (Dataset, DatasetDict, IterableDataset, lazyset, sqlite3, indexed)}
    return classes | {"ds": ds, "stream": ds.to_iterable_dataset(), "np": np}


@pytest.mark.parametrize(("call", "nearest", "error"), CALLS)
def test_the_method_and_the_nearest_option_are_named(names, tmp_path, call, nearest, error):
    with pytest.raises(error, match=rf"^\w+ has no option '\w+'.* Did you mean '{nearest}'\?") as caught:
        eval(call, names)
    assert f".{str(caught.value).split()[0]}(" in call
    assert not (tmp_path / "out").exists()


@pytest.mark.torch
def test_the_loader_and_plain_signatures_name_the_method(names):
    with pytest.raises(TypeError, match=r"^DataLoader has no option 'num_worker'. Did you mean 'num_workers'"):
        loader(names["stream"], num_worker=1)
    with pytest.raises(TypeError, match=r"push_to_hub has no option 'privat'\. Did you mean 'private'"):
        names["ds"].push_to_hub("a/b", privat=True)
