"""FAISS indexes."""

import copy
import pickle

import faiss
import numpy as np
import pytest
from helpers import run_script
from lazyset.search import MissingIndex

from lazyset import Dataset, List, Value

VECTORS = np.random.default_rng(0).normal(size=(50, 4))
QUERIES = VECTORS[[7, 30]].astype("float32") + 0.01


def rows(lib=None):
    return (lib.Dataset if lib else Dataset).from_dict({"id": range(50), "s": ["a", None] * 25, "v": VECTORS.tolist()})


def answers(ds, name="v", k=3):
    found = [
        ds.search(name, QUERIES[0], k),
        ds.search(name, QUERIES[:1], k),
        ds.search_batch(name, QUERIES, k),
        ds.get_nearest_examples(name, QUERIES[0], k),
        ds.get_nearest_examples_batch(name, QUERIES, k),
    ]
    return [(type(each).__name__, each._asdict()) for each in found], ds.list_indexes(), ds.is_index_initialized("v")


INPUTS = {
    "plain": lambda lib, ds: ds,
    "shuffled": lambda lib, ds: ds.shuffle(seed=0),
    "deferred": lambda lib, ds: ds.map(lambda row: {"v": row["v"][::-1]}, writer_batch_size=5),
    "fixed length": lambda lib, ds: ds.cast_column("v", lib.List(lib.Value("float32"), length=4)).skip(3),
    "integers": lambda lib, ds: ds.map(lambda row: {"w": [row["id"]] * 4}, remove_columns="v").rename_column("w", "v"),
    "fewer than k": lambda lib, ds: ds.take(2),
    "formatted": lambda lib, ds: ds.with_format("numpy", columns=["id"]),
    "transformed": lambda lib, ds: ds.with_transform(lambda batch: {"twice": [2 * n for n in batch["id"]]}),
}


@pytest.mark.parametrize("input", INPUTS)
def test_searches_agree_with_datasets(same, input):
    same(lambda lib: answers(INPUTS[input](lib, rows(lib)).add_faiss_index("v", batch_size=7)))


@pytest.mark.parametrize(
    "options",
    [
        lambda: {"metric_type": faiss.METRIC_INNER_PRODUCT},
        lambda: {"string_factory": "IVF2,Flat", "train_size": 20},
        lambda: {"string_factory": "IVF2,Flat", "train_size": 99},
        lambda: {"custom_index": faiss.IndexFlatIP(4)},
    ],
)
def test_kinds_of_index(same, options):
    def program(lib):
        ds = rows(lib).add_faiss_index("v", index_name="own", **options())
        assert ds.add_faiss_index_from_external_arrays(VECTORS, "outside", **options()) is None
        return answers(ds, "own", 40), answers(ds, "outside"), ds.get_index("own").faiss_index.ntotal

    same(program)


def test_each_library_loads_the_others_file(hf, tmp_path):
    for writer, reader in [(rows(), rows(hf)), (rows(hf), rows())]:
        writer.add_faiss_index("v").save_faiss_index("v", tmp_path / "v.faiss")
        reader.load_faiss_index("v", tmp_path / "v.faiss")
        assert reader.search("v", QUERIES[0], 1).indices == [7]
    reader.save_faiss_index("v", "memory://v.faiss")
    reader.load_faiss_index("again", "memory://v.faiss")
    assert reader.search("again", QUERIES[0].tolist(), 1).indices == [7]
    with pytest.raises(ValueError, match=r"9 rows, but .* 50 vectors"):
        rows().take(9).load_faiss_index("v", tmp_path / "v.faiss")


KEEPING = [
    copy.copy,
    copy.deepcopy,
    lambda ds: pickle.loads(pickle.dumps(ds)),
    lambda ds: ds.with_format("numpy"),
    lambda ds: ds.remove_columns("v").add_column("v", range(50)),
    lambda ds: ds.rename_column("v", "w").with_columns(v="1"),
    lambda ds: ds.flatten().cast_column("id", Value("int8")).class_encode_column("s"),
    lambda ds: ds.map(lambda row: {"z": 1}, writer_batch_size=5),
]
LOSING = [
    lambda ds: ds.select(range(49, -1, -1)),
    lambda ds: ds.shuffle(seed=0),
    lambda ds: ds.skip(1),
    lambda ds: ds.sort("s"),
    lambda ds: ds.filter("id > 0"),
    lambda ds: ds.filter(lambda row: row["id"] > 0),
    lambda ds: ds.train_test_split()["train"],
    lambda ds: ds.add_item({"id": 50}),
    lambda ds: ds.repeat(2),
    lambda ds: ds.batch(1),
    lambda ds: ds.sql("select * from self order by id desc"),
    lambda ds: ds.map(lambda batch: {name: own[::-1] for name, own in batch.items()}, batched=True),
    lambda ds: ds.map(lambda row: {"v": [0.0] * 4} if row["id"] == 49 else {}, writer_batch_size=5),
    lambda ds: ds.rename_column("v", "w").with_columns(w="list_reverse(w)"),
]


@pytest.mark.parametrize("step", KEEPING)
def test_an_index_follows_rows_that_stay_in_place(step):
    ds = rows().add_faiss_index("v")
    derived = step(ds)
    assert derived.get_nearest_examples("v", QUERIES[0], 1).examples["id"] == [7]
    derived.drop_index("v")
    assert (derived.list_indexes(), ds.list_indexes()) == ([], ["v"])


@pytest.mark.parametrize("step", LOSING)
def test_an_index_does_not_follow_other_rows_or_vectors(step):
    with pytest.raises(MissingIndex, match="add_faiss_index after"):
        step(rows().add_faiss_index("v")).search("v", QUERIES[0])


def test_a_function_that_searches_is_not_answered_from_another_index():
    for vectors, nearest in [(VECTORS, 7), (VECTORS[::-1], 42)]:
        corpus = rows()
        corpus.add_faiss_index_from_external_arrays(vectors, "v")
        found = rows().map(lambda row, ds: {"n": ds.search("v", row["v"], 1).indices[0]}, fn_kwargs={"ds": corpus})
        assert found["n"][:][7] == nearest


def test_workers_search_after_their_parent_has(tmp_path):
    script = """
        import numpy as np, lazyset
        vectors = np.random.default_rng(0).normal(size=(2000, 8))
        ds = lazyset.Dataset.from_dict({"v": vectors}).add_faiss_index("v")
        ds.search_batch("v", vectors)
        found = ds.map(lambda batch: {"n": ds.search_batch("v", batch["v"], 1)[1][:, 0]}, batched=True, num_proc=2)
        assert found["n"] == list(range(2000))
    """
    run_script(tmp_path, script)


@pytest.mark.parametrize(
    ("error", "program"),
    [
        (ValueError, lambda ds: ds.add_faiss_index("nope")),
        (ValueError, lambda ds: ds.add_faiss_index("s")),
        (ValueError, lambda ds: ds.add_faiss_index("v", string_factory="Flat", custom_index=faiss.IndexFlat(4))),
        (ValueError, lambda ds: ds.add_faiss_index("v", device=-1)),
        (RuntimeError, lambda ds: ds.add_faiss_index("v", string_factory="IVF2,Flat")),
        (IndexError, lambda ds: ds.select([]).add_faiss_index("v")),
        (ValueError, lambda ds: ds.add_faiss_index("v").search("v", QUERIES)),
        (ValueError, lambda ds: ds.add_faiss_index("v").search_batch("v", QUERIES[0])),
        (KeyError, lambda ds: ds.drop_index("v")),
        (FileNotFoundError, lambda ds: ds.load_faiss_index("v", "absent.faiss")),
    ],
)
def test_errors_have_the_types_of_datasets(hf, error, program):
    for ds in (rows(), rows(hf)):
        with pytest.raises(error):
            program(ds)


@pytest.mark.parametrize("odd", [None, [], [1.0], [1.0, None]], ids=str)
def test_a_row_that_is_no_vector_is_named(odd):
    ds = Dataset.from_dict({"v": [[1.0, 2.0]] * 4 + [odd]}, features={"v": List(Value("float32"))})
    with pytest.raises(ValueError, match="Row 4 of 'v'"):
        ds.add_faiss_index("v", batch_size=2)
    assert ds.list_indexes() == []


def test_vectors_that_would_not_match_the_rows_are_refused():
    used = rows().add_faiss_index("v").get_index("v").faiss_index
    with pytest.raises(ValueError, match="vectors already"):
        rows().add_faiss_index("v", custom_index=used)
    with pytest.raises(ValueError, match="49 vectors"):
        rows().add_faiss_index_from_external_arrays(VECTORS[1:], "v")
