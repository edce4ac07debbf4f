"""The torch format, and real DataLoaders."""

import json
from itertools import islice
from pathlib import Path

import numpy as np
import polars as pl
import pytest
import torch
from helpers import call_log, column, load, png_bytes, run_script
from torchdata.stateful_dataloader import StatefulDataLoader

from lazyset import Dataset, IterableDataset, interleave_datasets
from lazyset.distributed import split_dataset_by_node
from lazyset.errors import StateError
from lazyset.loader import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:This DataLoader will create", "ignore:'set_vital'")

COLUMNS = {
    "n": [1, 2, 3],
    "x": [0.5, None, 2.0],
    "flag": [True, False, True],
    "text": ["a", "b", None],
    "even": [[1, 2], [3, 4], [5, 6]],
    "ragged": [[1.5], [], [2.5, 3.5]],
    "nested": [{"a": 1, "b": ["x"]}] * 3,
}


def counting(length=60, shards=1):
    return Dataset.from_dict({"id": range(length)}).to_iterable_dataset(shards)


def ids_in(batches):
    return [i for batch in batches for i in batch["id"].tolist()]


def loader_of(stream, workers=2, kind=torch.utils.data.DataLoader, **options):
    return kind(stream, batch_size=4, num_workers=workers, timeout=120 if workers else 0, **options)


@pytest.mark.parametrize("options", [{}, {"dtype": torch.float16}], ids=str)
def test_the_format_agrees_with_datasets(same, options):
    def program(lib):
        ds = lib.Dataset.from_dict(COLUMNS).with_format("torch", **options)
        return ds[0], ds[:], ds[[2, 0]], ds["even"][:], ds.__getitems__([0, 2])[1]["even"]

    same(program)


def test_streams_and_images_agree_with_datasets(same):
    def program(lib):
        images = lib.Dataset.from_dict({"im": [png_bytes()] * 2}, lib.Features(im=lib.Image()))
        stream = (
            counting(3) if lib.__name__ == "lazyset" else lib.Dataset.from_dict({"id": range(3)}).to_iterable_dataset()
        )
        stream = stream.map(lambda row: {"v": np.ones(2), "w": [1, 2]}).with_format("torch")
        return images.with_format("torch")[:], stream, list(stream.iter(2))

    same(program)


def test_torch_may_be_imported_afterwards(tmp_path):
    source = """
        import sys, lazyset
        stream = lazyset.IterableDataset.from_dict({"id": range(4)}).shuffle(0)
        assert len(list(stream)) == 4 and "torch" not in sys.modules
        import torch
        print(sorted(int(row["id"]) for row in torch.utils.data.DataLoader(stream, num_workers=2)))
    """
    assert run_script(tmp_path, source).stdout == "[0, 1, 2, 3]\n"


def test_one_file_feeds_many_workers_and_no_function_runs_twice(parquet, tmp_path):
    note, noted = call_log(tmp_path / "log")
    stream = load("parquet", parquet({"id": range(100)}, row_group_size=10), True).skip(10)
    stream = stream.filter(pl.col("id") < 95).filter("id != 50").map(lambda row: note(row["id"]) and None)
    assert next(iter(stream.take(1)))["id"] == 10  # The parent has now used both engines.
    expected = [i for i in range(10, 95) if i != 50]
    assert sorted(ids_in(loader_of(stream.shuffle(0, buffer_size=8), 3))) == sorted(noted()[1:]) == expected


def test_a_fork_in_the_middle_of_a_pass_harms_neither_side(parquet, setting):
    setting(prefetch="1kB")
    stream = load("parquet", parquet({"id": range(3000)}, row_group_size=100), True).prefetch(1)
    rows = iter(stream)
    head = column(islice(rows, 500))
    assert sorted(ids_in(loader_of(stream))) == head + column(rows) == list(range(3000))


def test_a_generator_that_reads_a_stream_loses_no_rows():
    inner = counting(20, 4)
    assert ids_in(loader_of(IterableDataset.from_generator(lambda: iter(inner)))) == list(range(20))


def test_packing_in_workers():
    lists = counting(40, 4).map(lambda row: {"id": [row["id"]] * 2}).with_format("torch")
    assert sorted(ids_in(loader_of(lists.pack("id", 7)))) == column(lists.with_format().pack("id", 7))
    assert len(ids_in(loader_of(lists.pack("id", 7, separately=True)))) == 2 * (40 // 7)


@pytest.mark.parametrize("context", ["fork", "spawn"])
def test_persistent_workers_see_the_epoch(parquet, context):
    stream = load("parquet", parquet({"id": range(40)}), True).map(lambda row: {"n": 1}).shuffle(0, buffer_size=8)
    stream = stream.with_format("torch")
    loader, orders = loader_of(stream, persistent_workers=True, multiprocessing_context=context), []
    for epoch in (0, 1, 0):
        stream.set_epoch(epoch)
        orders.append(ids_in(loader))
    assert orders[0] == orders[2] != orders[1]
    assert sorted(orders[1]) == list(range(40))


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("done", [0, 25])
def test_workers_finish_a_state_that_the_parent_loaded_once(persistent, done):
    first, second = counting(60, 4), counting(60, 4)
    assert len(list(islice(first, done))) == done
    second.load_state_dict(first.state_dict())
    loader = loader_of(second, persistent_workers=persistent)
    assert [sorted(ids_in(loader)) for _ in range(2)] == [list(range(done, 60)), list(range(60))]


def test_a_state_that_workers_cannot_get_or_give_is_not_passed_over():
    stream = counting()
    state, loader = stream.state_dict(), loader_of(stream, persistent_workers=True)
    assert len(ids_in(loader)) == 60
    with pytest.warns(UserWarning, match="does not count their rows"):
        stream.state_dict()
    stream.load_state_dict(state)
    with pytest.raises(StateError, match="persistent workers"):
        list(loader)


def pipeline():
    return counting(90, 5).filter(lambda row: row["id"] % 9).shuffle(1, buffer_size=8)


@pytest.mark.parametrize("kind", [DataLoader, StatefulDataLoader])
@pytest.mark.parametrize(("workers", "persistent"), [(0, False), (2, False), (3, True)])
def test_a_loader_resumes_batch_for_batch(kind, workers, persistent):
    def new():
        loader = loader_of(pipeline(), workers, kind, persistent_workers=persistent)
        loader.dataset.set_epoch(1)
        return loader

    seen, state = [], None
    for leg in (1, 7, 10, None):
        loader = new()
        if state:
            loader.load_state_dict(state)
        seen += ids_in(islice(loader, leg))
        state = loader.state_dict()
    assert seen == ids_in(new())
    loader.dataset.set_epoch(2)
    assert len(ids_in(loader)) == 80


def test_the_loaders_state_fits_any_number_of_workers():
    seen, state = [], None
    for workers, leg in [(2, 3), (0, 2), (3, 4), (1, 1), (2, None)]:
        loader = loader_of(pipeline(), workers, DataLoader, persistent_workers=workers == 3)
        if state:
            assert next(iter(loader))
            loader.load_state_dict(json.loads(state))
        seen += ids_in(islice(loader, leg))
        state = json.dumps(loader.state_dict())
    assert sorted(seen) == [i for i in range(90) if i % 9]


def test_a_loader_state_of_version_1_still_resumes():
    sample = json.loads((Path(__file__).parents[1] / "samples" / "loader_state_v1.json").read_text())
    loader = loader_of(pipeline(), 2, DataLoader)
    loader.load_state_dict(sample["state"])
    assert ids_in(loader) == sample["remaining"]


@pytest.mark.parametrize("build", [lambda: counting(83, 5), pipeline], ids=["counted", "filtered"])
def test_even_ranks_have_as_many_batches(build):
    loaders = [loader_of(split_dataset_by_node(build(), rank, 3, even="drop")) for rank in range(3)]
    assert len({tuple(len(batch["id"]) for batch in loader) for loader in loaders}) == 1


@pytest.mark.parametrize(
    "ones",
    [lambda: IterableDataset.from_generator(lambda: ({"id": 1} for _ in range(50))), lambda: counting(2).skip(1)],
    ids=["generator", "one row"],
)
def test_workers_keep_the_probabilities_of_an_interleaving(ones):
    zeros = IterableDataset.from_dict({"id": [0] * 400}, num_shards=4)
    mixed = interleave_datasets([zeros.repeat(None), ones().repeat(None)], [0.5, 0.5], seed=0)
    assert np.mean(ids_in(islice(loader_of(mixed, 3), 300))) == pytest.approx(0.5, abs=0.05)


def test_workers_do_not_favour_the_small_shard_of_an_endless_stream(parquet):
    files = [parquet({"id": ids}, f"{n}.parquet") for n, ids in enumerate([range(39), [39]])]
    assert sorted(ids_in(islice(loader_of(load("parquet", files, True).repeat(None)), 10))) == list(range(40))


@pytest.mark.parametrize("workers", [0, 2])
def test_the_epoch_after_a_finished_one_is_the_one_that_was_set(workers):
    first, second, fresh = (
        loader_of(pipeline(), workers, StatefulDataLoader, persistent_workers=workers > 0) for _ in range(3)
    )
    assert len(ids_in(first)) == 80
    second.load_state_dict(first.state_dict())
    second.dataset.set_epoch(1)
    fresh.dataset.set_epoch(1)
    assert ids_in(second) == ids_in(fresh)


def test_the_loader_outlasts_a_failed_batch_and_another_reader():
    loader = loader_of(counting(20), 0, DataLoader, collate_fn=lambda rows: 1 / rows[0]["id"])
    batches = iter(loader)
    with pytest.raises(ZeroDivisionError):
        next(batches)
    assert (next(iter(loader.dataset)), next(batches)) == ({"id": 0}, 1 / 4)
    loader.load_state_dict(loader.state_dict())
    assert list(loader) == [1 / 8, 1 / 12, 1 / 16]


def test_a_functions_tensors_keep_their_types():
    stream = counting(2).map(lambda row: {"px": torch.zeros(2, dtype=torch.uint8)}).with_format("torch")
    assert next(iter(stream))["px"].dtype == next(stream.iter(2))["px"].dtype == torch.uint8


@pytest.mark.parametrize("method", ["spawn", "forkserver"])
def test_the_first_loader_of_a_process_can_spawn_its_workers(tmp_path, method):
    source = f"""
        import lazyset
        from torch.utils.data import DataLoader

        if __name__ == "__main__":
            stream = lazyset.Dataset.from_dict({{"id": range(30)}}).to_iterable_dataset()
            stream = stream.shuffle(seed=0)
            options = dict(num_workers=1, multiprocessing_context={method!r}, persistent_workers=True)
            loader = DataLoader(stream, None, **options)
            first = [row["id"] for row in loader]
            stream.set_epoch(1)
            second = [row["id"] for row in loader]
            assert sorted(first) == sorted(second) == list(range(30)) and first != second
    """
    run_script(tmp_path, source)
