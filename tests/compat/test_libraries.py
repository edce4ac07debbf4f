"""Training libraries take lazyset's objects for those of `datasets`, and the two convert into each other."""

import copy
import json
import os
import pickle
import socket
import subprocess
import sys
import textwrap

import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers
from helpers import assert_identical, column, load, png_bytes, run_script
from tiny_models import CHATS, PAIRS, TEXTS, TRAINING, decoder, encoder, said, trained, word_tokenizer

import lazyset
from lazyset import Dataset, DatasetDict, IterableDataset, IterableDatasetDict
from lazyset.compat.disguise import from_hf
from lazyset.physical.results import is_pending
from lazyset.store.entries import entries


@pytest.fixture
def tokenizer():
    return word_tokenizer()


@pytest.fixture
def options(tmp_path):
    threads = torch.get_num_threads()
    torch.set_num_threads(1)  # Models this small spend their time waiting for threads.
    yield TRAINING | {"output_dir": str(tmp_path / "run")}
    torch.set_num_threads(threads)


def both_losses(hf, train):
    """A run on our objects must see the very batches that a run on theirs does."""
    assert train(lazyset) == pytest.approx(train(hf), rel=1e-6)


def rows_of(lib, columns, streaming=False):
    dataset = lib.Dataset.from_dict(columns)
    return dataset.to_iterable_dataset(2) if streaming else dataset


# transformers


def classifier(data, tokenizer, options, **more):
    model = encoder(transformers.BertForSequenceClassification)
    arguments = transformers.TrainingArguments(**options | more)
    return transformers.Trainer(model, arguments, train_dataset=data, processing_class=tokenizer)


def reviews(lib, tokenizer, streaming=False):
    data = rows_of(lib, {"text": TEXTS, "label": [n % 2 for n in range(16)]}, streaming)
    return data.map(lambda batch: tokenizer(batch["text"]), batched=True)


def test_trainer(hf, tokenizer, options, streaming):
    def train(lib):
        trainer = classifier(reviews(lib, tokenizer, streaming), tokenizer, options)
        loss = trained(trainer)
        trainer.create_model_card()
        return loss

    both_losses(hf, train)


def test_trainer_evaluates_each_split_of_a_dict(tokenizer, options):
    splits = reviews(lazyset, tokenizer).train_test_split(4, seed=0)
    trainer = classifier(splits["train"], tokenizer, options)
    trained(trainer)
    assert {"eval_train_loss", "eval_test_loss"} <= trainer.evaluate(splits).keys()


def test_trainer_with_a_transform(hf, tokenizer, options):
    def train(lib):
        data = rows_of(lib, {"text": TEXTS, "label": [0, 1] * 8})
        data = data.with_transform(lambda batch: {**tokenizer(batch["text"]), "label": batch["label"]})
        return trained(classifier(data, tokenizer, options, remove_unused_columns=False))

    both_losses(hf, train)


def test_trainer_groups_by_a_length_column(hf, tokenizer, options):
    def train(lib):
        data = reviews(lib, tokenizer).map(lambda row: {"length": 100 - int(row["text"].split()[0])})
        more = {"train_sampling_strategy": "group_by_length", "remove_unused_columns": False}
        trainer = classifier(data.remove_columns("text"), tokenizer, options, **more)
        assert list(trainer._get_train_sampler().lengths) == list(range(100, 84, -1))
        return trained(trainer)

    both_losses(hf, train)


def test_trainer_resumes_from_a_checkpoint(tokenizer, options, streaming):
    def start():
        data = reviews(lazyset, tokenizer, streaming).shuffle(seed=0)
        return classifier(data, tokenizer, options, max_steps=4, save_strategy="steps", save_steps=2)

    whole, resumed = start(), start()
    trained(whole)
    trained(resumed, resume_from_checkpoint=f"{options['output_dir']}/checkpoint-2")
    torch.testing.assert_close(resumed.model.state_dict(), whole.model.state_dict())


# accelerate

RANK = """
    import json, sys

    import lazyset

    rows = lazyset.Dataset.from_dict({"id": range(16)}).map(lambda row: {"x": [float(row["id"])]})
    sources = {"dataset": rows, "shards": rows.to_iterable_dataset(4), "one shard": rows.to_iterable_dataset()}

    import torch
    from accelerate import Accelerator, DataLoaderConfiguration

    accelerator = Accelerator(cpu=True, dataloader_config=DataLoaderConfiguration(dispatch_batches=False))
    assert accelerator.num_processes == 2
    model = torch.nn.Linear(1, 1)
    model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.001))
    seen = {}
    with accelerator.split_between_processes(rows) as share:
        seen["split"] = list(share["id"])
    with accelerator.split_between_processes(lazyset.DatasetDict(train=rows)) as share:
        seen["split dict"] = list(share["train"]["id"])
    for name, source in sources.items():
        seen[name] = []
        for batch in accelerator.prepare(torch.utils.data.DataLoader(source.with_format("torch"), batch_size=4)):
            accelerator.backward(model(batch["x"]).square().mean())
            optimizer.step()
            optimizer.zero_grad()
            seen[name] += batch["id"].tolist()
    print(json.dumps(seen))
    accelerator.end_training()
"""


def test_accelerate_gives_each_of_two_processes_its_share(write):
    pytest.importorskip("accelerate")
    script = write("rank.py", textwrap.dedent(RANK))
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    loopback = next(name for _, name in socket.if_nameindex() if name.startswith("lo"))
    shared = os.environ | {"MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(port), "GLOO_SOCKET_IFNAME": loopback}
    shared |= {"WORLD_SIZE": "2", "LOCAL_WORLD_SIZE": "2", "OMP_NUM_THREADS": "1"}
    ranks = [
        subprocess.Popen([sys.executable, script], env=shared | {"RANK": n, "LOCAL_RANK": n}, stdout=subprocess.PIPE)
        for n in "01"
    ]
    try:
        first, second = (json.loads(rank.communicate(timeout=240)[0].splitlines()[-1]) for rank in ranks)
    finally:
        for rank in ranks:
            rank.kill()
    assert len(first) == 5
    for name in first:
        assert len(first[name]) == 8, name
        assert sorted(first[name] + second[name]) == list(range(16)), name
    assert first["shards"] == list(range(8))  # Whole shards, and not every other batch of the whole stream.


# trl


@pytest.mark.parametrize(
    ("columns", "more"),
    [
        ({"text": TEXTS}, {}),
        ({"text": TEXTS}, {"packing": True, "max_length": 8}),
        ({"text": TEXTS}, {"packing": True, "max_length": 8, "packing_strategy": "wrapped"}),
        ({"messages": CHATS}, {}),
        ({"prompt": said("user", TEXTS), "completion": said("assistant", TEXTS)}, {}),
    ],
    ids=["plain", "packed", "wrapped", "conversational", "completion"],
)
def test_sft(hf, tokenizer, options, streaming, columns, more):
    trl = pytest.importorskip("trl")

    def train(lib):
        data = rows_of(lib, columns, streaming)
        trainer = trl.SFTTrainer(decoder(), trl.SFTConfig(**options, **more), None, data, processing_class=tokenizer)
        assert type(trainer.train_dataset) is type(data)
        return trained(trainer)

    both_losses(hf, train)


def preferring(data, tokenizer, options, **more):
    trl = pytest.importorskip("trl")
    arguments = trl.DPOConfig(**options, **more)
    return trl.DPOTrainer(decoder(), decoder(), args=arguments, train_dataset=data, processing_class=tokenizer)


def test_dpo(hf, tokenizer, options, streaming):
    both_losses(hf, lambda lib: trained(preferring(rows_of(lib, PAIRS, streaming), tokenizer, options)))


def test_dpo_with_precomputed_log_probabilities(hf, tokenizer, options):
    def train(lib, rows=range(4)):
        trainer = preferring(rows_of(lib, PAIRS).select(rows), tokenizer, options, precompute_ref_log_probs=True)
        return [*trainer.train_dataset["ref_chosen_logps"], trained(trainer)]

    # The second run finds the first one's file, and the third must not.
    first = train(lazyset)
    assert first == pytest.approx(train(hf), rel=1e-6)
    assert train(lazyset) == first
    assert train(lazyset, [3, 2, 1, 0])[:4] == pytest.approx(first[3::-1], rel=1e-5)
    assert first[:4] != pytest.approx(first[3::-1], rel=1e-5)
    assert [entry.path.suffix for entry in entries()].count(".arrow") == 2


# sentence-transformers


@pytest.mark.parametrize("kind", ["dataset", "stream", "dict"])
def test_sentence_transformers(hf, tokenizer, options, tmp_path, kind):
    st = pytest.importorskip("sentence_transformers")
    from sentence_transformers.sentence_transformer.losses import MultipleNegativesRankingLoss

    encoder(transformers.BertModel).save_pretrained(tmp_path / "model")
    tokenizer.save_pretrained(tmp_path / "model")

    def train(lib):
        model = st.SentenceTransformer(str(tmp_path / "model"), device="cpu", local_files_only=True)
        data = rows_of(lib, {"anchor": TEXTS, "positive": TEXTS[::-1]}, kind == "stream")
        loss = MultipleNegativesRankingLoss(model)
        if kind == "dict":
            other = data.with_transform(lambda batch: {name: ["very " + t for t in batch[name]] for name in batch})
            data, loss = lib.DatasetDict(one=data, other=other), {"one": loss, "other": loss}
        arguments = st.SentenceTransformerTrainingArguments(**options)
        found = trained(st.SentenceTransformerTrainer(model, arguments, data, loss=loss))
        model.save(str(tmp_path / "trained"))
        assert bool(model.model_card_data.widget) == (kind != "stream")
        return found

    both_losses(hf, train)


# The disguise and its costs


def each_kind():
    dataset = Dataset.from_dict({"id": range(6)}).map(lambda row: {"twice": 2 * row["id"]})
    stream = dataset.to_iterable_dataset(2)
    return [dataset, stream, DatasetDict(train=dataset), IterableDatasetDict(train=stream)]


def test_each_kind_passes_for_its_namesake_alone(hf):
    names = ["Dataset", "IterableDataset", "DatasetDict", "IterableDatasetDict"]
    for value, name in zip(each_kind(), names, strict=True):
        for lib in (lazyset, hf):
            assert [other for other in names if isinstance(value, getattr(lib, other))] == [name]
        assert isinstance(value, torch.utils.data.IterableDataset) == (name == "IterableDataset")
        assert not isinstance(value.to_hf(), type(value))


def test_the_stand_in_class_acts_as_ours(hf):
    dataset, stream, splits, _ = each_kind()
    assert type(dataset.__class__.from_dict({"a": [1]})) is Dataset
    assert type(splits.__class__(splits)) is DatasetDict
    assert isinstance(dataset.take(1), dataset.__class__)
    assert pickle.loads(pickle.dumps(stream.__class__)) is IterableDataset
    assert "sql" in dir(dataset)
    assert type(dataset.features) is lazyset.Features
    assert type(dataset.info) is lazyset.DatasetInfo


def test_a_subclass_keeps_its_type_and_its_attributes(hf):
    class Own(IterableDatasetDict):
        pass

    splits = Own(each_kind()[3])
    splits.note = "kept"
    assert isinstance(splits, hf.IterableDatasetDict)
    assert (type(twin := copy.deepcopy(splits)), twin.note) == (Own, "kept")


def test_copies_and_pickles_are_ours(hf):
    import cloudpickle
    import dill

    ways = [copy.copy, copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value, 1))]
    ways += [lambda value, lib=lib: lib.loads(lib.dumps(value)) for lib in (pickle, cloudpickle, dill)]
    for value in each_kind():
        for way in ways:
            twin = way(value)
            assert type(twin) is type(value)
            assert_identical(twin, value)


@pytest.mark.parametrize("start", ["fork", "spawn"])
def test_workers_get_our_objects(hf, start):
    import multiprocessing

    with multiprocessing.get_context(start).Pool(1) as pool:
        assert pool.map(type, each_kind()) == list(map(type, each_kind()))
        assert column(pool.apply(list, [each_kind()[1]])) == list(range(6))


def test_nothing_is_imported_and_the_order_does_not_matter(tmp_path):
    script = """
        import sys, types, lazyset

        rows = lazyset.Dataset.from_dict({"id": [1]})
        stream = rows.to_iterable_dataset()
        assert rows.__class__ is lazyset.Dataset and not isinstance(stream, int)
        assert not {"datasets", "torch"} & sys.modules.keys()
        for impostor in (lazyset, types.SimpleNamespace(Dataset=int)):
            sys.modules["datasets"] = impostor
            assert rows.__class__ is lazyset.Dataset
        del sys.modules["datasets"]

        import datasets

        assert isinstance(rows, datasets.Dataset) and isinstance(stream, datasets.IterableDataset)
    """
    run_script(tmp_path, script)


def test_the_notebook_view_still_finishes_no_deferred_work(hf, numbers):
    formatter = pytest.importorskip("IPython.core.formatters").DisplayFormatter()
    kept = numbers.filter(lambda row: row["id"] % 2, lazy=True)
    for value in (kept, DatasetDict(train=kept)):
        shown = formatter.format(value)[0]
        assert "Unknown until" in shown["text/plain"]
        assert "text/html" in shown
    assert is_pending(kept._plan)


# The functions of `datasets`, given our objects


def labelled(lib, start):
    features = lib.Features(
        id=lib.Value("int64"), label=lib.ClassLabel(names=["a", "b"]), m=lib.Array2D((1, 2), "int8")
    )
    ids = range(start, start + 6)
    rows = lib.Dataset.from_dict({"id": ids, "label": [0, 1] * 3, "m": [[[n, 0]] for n in ids]}, features)
    return rows.filter(lambda row: row["id"] % 3).shuffle(seed=start)


@pytest.mark.parametrize("ours", [(True, True), (True, False), (False, True)])
@pytest.mark.parametrize(
    "combine",
    [
        lambda hf, a, b: hf.concatenate_datasets([a, b]),
        lambda hf, a, b: hf.concatenate_datasets([a]),
        lambda hf, a, b: hf.concatenate_datasets([a.select_columns("id"), b.remove_columns("id")], axis=1),
        lambda hf, a, b: hf.interleave_datasets([a, b], [0.3, 0.7], seed=0),
        lambda hf, a, b: hf.DatasetDict(a=a, b=b).map(lambda row: {"id": -row["id"]}).sort("id")["a"],
    ],
    ids=["rows", "alone", "columns", "interleave", "dict"],
)
def test_their_functions_give_the_right_rows(hf, combine, ours):
    first, second = (lazyset if own else hf for own in ours)
    found = combine(hf, labelled(first, 0), labelled(second, 10))
    expected = combine(hf, labelled(hf, 0), labelled(hf, 10))
    assert_identical(found, expected)


def test_their_functions_refuse_streams(hf):
    from datasets.distributed import split_dataset_by_node

    stream = each_kind()[1]
    for combine in (hf.concatenate_datasets, hf.interleave_datasets, lambda two: split_dataset_by_node(two[0], 0, 2)):
        with pytest.raises(AttributeError, match="to_hf"):
            combine([stream, stream])


# to_hf and from_hf


def varied(lib):
    grid = lib.Array2D((None, 2), "float32")
    columns = {
        "id": (lib.Value("int32"), [0, 1, 2]),
        "text": (lib.Value("string"), ["a", None, "ccc"]),
        "label": (lib.ClassLabel(names=["no", "yes"]), [1, 0, None]),
        "grid": (grid, [[[1, 2]], [[3, 4], [5, 6]], [[7, 8]]]),
        "deep": ({"grids": lib.List(grid), "words": lib.LargeList(lib.Value("string"))}, [DEEP, None, DEEP]),
        "json": (lib.Json(), [{"a": 1}, [2], None]),
        "image": (lib.Image(decode=False), [{"bytes": png_bytes(), "path": None}] * 3),
        "pair": (lib.Translation(["en", "fr"]), [{"en": "yes", "fr": "oui"}] * 3),
    }
    info = lib.DatasetInfo("About", license="mit", version="1.2.3", supervised_keys=("text", "label"))
    info.splits = lib.SplitDict.from_split_dict({"test": {"name": "test", "num_examples": 3}})
    info.features = lib.Features({name: feature for name, (feature, _) in columns.items()})
    return lib.Dataset.from_dict({name: own for name, (_, own) in columns.items()}, None, info, lib.Split.TEST)


DEEP = {"grids": [[[1, 2]]], "words": ["x"]}


@pytest.mark.parametrize("rows", [[0, 1, 2], [2, 0, 2], [1, 2], []], ids=["all", "gathered", "sliced", "none"])
def test_conversions_keep_rows_features_and_info(hf, rows, streaming):
    ours, theirs = varied(lazyset).select(rows), varied(hf).select(rows)
    expected = list(theirs), theirs.features.to_dict()
    if streaming:
        ours, theirs = ours.to_iterable_dataset(), varied(hf).to_iterable_dataset().take(0)
        if rows:
            theirs = varied(hf).select(rows).to_iterable_dataset()
        theirs.info.update(varied(hf).info)  # Their `to_iterable_dataset` keeps only the features.
    for converted, like, source in [(ours.to_hf(), theirs, ours), (from_hf(theirs), ours, theirs)]:
        assert (type(converted), type(converted.features)) == (type(like), type(like.features))
        assert_identical((list(converted), converted.features.to_dict()), expected)
        assert str(converted.split) == str(source.split)
        assert (converted.description, converted.license, str(converted.version)) == ("About", "mit", "1.2.3")
        assert (converted.info.splits["test"].num_examples, converted.supervised_keys.input) == (3, "text")


@pytest.mark.parametrize(
    "formatted",
    [
        lambda ds: ds.with_format("numpy", ["id"], output_all_columns=True, dtype=np.float32),
        lambda ds: ds.with_format(None, ["text"]),
        lambda ds: ds.with_transform(lambda batch: {"size": [len(batch)] * len(batch["id"])}),
        lambda ds: ds.to_iterable_dataset().with_format("torch"),
    ],
)
def test_conversions_keep_the_format(hf, formatted):
    ours, theirs = (formatted(rows_of(lib, {"id": [1, 2], "text": ["a", "b"]})) for lib in (lazyset, hf))
    assert_identical(list(ours.to_hf()), list(theirs))
    assert_identical(list(from_hf(theirs)), list(ours))


def test_images_are_decoded_after_conversion(hf, streaming):
    ours = rows_of(lazyset, {"image": [png_bytes(5)] * 2}, streaming).cast_column("image", lazyset.Image())
    for converted in (ours.to_hf(), from_hf(ours.to_hf())):
        assert [row["image"].size for row in converted] == [(5, 3)] * 2


def test_dicts_convert(hf):
    for splits in each_kind()[2:]:
        theirs = splits.to_hf()
        assert type(theirs) is getattr(hf, type(splits).__name__)
        assert type(theirs["train"]).__module__.startswith("datasets.")
        back = type(splits).from_hf(theirs)
        assert (type(back), type(back["train"])) == (type(splits), type(splits["train"]))
        assert_identical(back, splits)


def test_values_are_shared_and_not_copied(hf, tmp_path):
    table = pa.table({"id": range(200_000), "text": ["x" * 200] * 200_000})
    ours = Dataset(table)
    hf.Dataset(table, fingerprint="any").save_to_disk(tmp_path / "saved")
    mapped, before = hf.load_from_disk(tmp_path / "saved"), pa.total_allocated_bytes()
    converted = ours.to_hf(), from_hf(mapped)
    assert pa.total_allocated_bytes() - before < table.nbytes / 10
    assert converted[0][-1] == converted[1][-1] == ours[-1]


@pytest.mark.parametrize("batch", [1, 250], ids=["small batches", "large batches"])
def test_a_dataset_in_files_converts_and_pickles_by_name(hf, tmp_path, batch):
    theirs = varied(hf).select([0, 1, 2] * 200).remove_columns("deep")
    theirs = theirs.map(
        lambda _, n: {"n": n}, with_indices=True, writer_batch_size=batch, cache_file_name=str(tmp_path / "rows.arrow")
    )
    for source in (theirs, theirs.rename_column("n", "m").shuffle(seed=0), theirs.select(range(7, 590))):
        ours = from_hf(source)
        assert_identical(ours[300], source[300])
        assert_identical(pickle.loads(pickle.dumps(ours))[:], source[:])
        assert len(pickle.dumps(ours)) < theirs.data.nbytes / 4
    assert from_hf(theirs).filter("n % 200 = 1")["n"] == [1, 201, 401]


def test_a_column_is_cut_where_its_offsets_would_overflow(hf, monkeypatch):
    monkeypatch.setattr("lazyset.features.cast._SMALL_OFFSET_LIMIT", 1000)
    texts = [str(n) * 100 for n in range(50)]
    assert Dataset.from_dict({"text": texts}).to_hf()[:] == {"text": texts}
    with pytest.raises(lazyset.SchemaError, match="large_string"):
        Dataset.from_dict({"text": ["x" * 2000]}).to_hf()


@pytest.mark.large
def test_a_column_of_over_2_gib_converts(hf):
    size, count = 1 << 20, 2200
    data = np.repeat((np.arange(count) % 26 + 97).astype(np.uint8), size)
    buffers = [None, pa.py_buffer(np.arange(count + 1) * size), pa.py_buffer(data)]
    table = pa.table({"text": pa.Array.from_buffers(pa.large_string(), count, buffers)})
    theirs = Dataset(table).cast_column("text", lazyset.Value("string")).to_hf()
    assert theirs.features["text"] == hf.Value("string")
    assert theirs[-1] == from_hf(theirs)[-1] == {"text": chr(97 + (count - 1) % 26) * size}


STEPS = {
    "plain": (lambda stream: stream, 4),
    "mapped": (lambda stream: stream.map(lambda row: {"id": row["id"] + 1}).filter(lambda row: row["id"] % 3), 4),
    "numbered": (lambda stream: stream.map(lambda row, n: {"id": n}, with_indices=True), 1),
    "batched": (lambda stream: stream.map(lambda batch: {"id": batch["id"][:1]}, batched=True, batch_size=7), 1),
    "shuffled": (lambda stream: stream.shuffle(seed=0, buffer_size=5), 1),
    "taken": (lambda stream: stream.skip(3).take(25), 1),
}


@pytest.mark.parametrize("name", STEPS)
def test_a_converted_stream_keeps_its_order_and_gives_each_row_to_one_worker(hf, jsonl, name):
    files = [jsonl(f"{part}.jsonl", [{"id": 10 * part + n} for n in range(10)]) for part in range(4)]
    step, shards = STEPS[name]
    for lib, convert in [(lazyset, IterableDataset.to_hf), (hf, from_hf)]:
        source = step(load("json", files, True, lib))
        source.set_epoch(3 if name == "shuffled" else 0)
        converted = convert(source)
        assert (list(converted), converted.num_shards) == (list(source), shards)
        if name in ("mapped", "shuffled"):
            loader = torch.utils.data.DataLoader(converted, None, num_workers=2, multiprocessing_context="fork")
            assert sorted(column(loader)) == sorted(column(source))


def count_up():
    yield from ({"id": n} for n in range(5))


def test_a_stream_without_features_converts_pickles_and_resumes(hf):
    for converted in (
        IterableDataset.from_generator(count_up).to_hf(),
        from_hf(hf.IterableDataset.from_generator(count_up)),
    ):
        twin = pickle.loads(pickle.dumps(converted))
        assert column(twin) == list(range(5))
        next(iter(converted))
        twin.load_state_dict(converted.state_dict())
        assert column(twin) == [1, 2, 3, 4]


def test_what_cannot_be_converted_is_refused(hf):
    with pytest.raises(lazyset.SchemaError, match="column 'pairs'"):
        Dataset(pa.table({"pairs": pa.array([[("a", 1)]], pa.map_(pa.string(), pa.int8()))})).to_hf()
    with pytest.raises(TypeError, match="not a list"):
        from_hf([])
    with pytest.raises(TypeError, match="not a IterableDataset"):
        Dataset.from_hf(each_kind()[1].to_hf())
    assert all(from_hf(ours) is ours for ours in each_kind())
