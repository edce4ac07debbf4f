"""Seeded random pipelines, stopped at every row, and divided in every way."""

import json
import random
from collections import Counter
from itertools import islice

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from helpers import column, load, tar_bytes

from lazyset import Dataset, IterableDataset, concatenate_datasets, interleave_datasets
from lazyset.distributed import split_dataset_by_node
from lazyset.streaming import partitions as parts
from lazyset.streaming import passes
from lazyset.streaming.lanes import Seat

SHARDS = [range(13), range(0), range(13, 14), range(14, 36)]
STRATEGIES = ["first_exhausted", "all_exhausted", "all_exhausted_without_replacement"]


def generated(shards):
    yield from ({"id": i} for shard in shards for i in shard)


@pytest.fixture(scope="module")
def sources(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shards")
    for number, ids in enumerate(SHARDS):
        pq.write_table(pa.table({"id": pa.array(ids, pa.int64())}), folder / f"{number}.parquet", row_group_size=4)
        (folder / f"{number}.jsonl").write_text("".join(f'{{"id": {i}}}\n' for i in ids))
        (folder / f"{number}.csv").write_text("id\n" + "".join(f"{i}\n" for i in ids))
        (folder / f"{number}.tar").write_bytes(tar_bytes({f"{i}.cls": b"%d" % i for i in ids}))
    return [
        load("parquet", str(folder / "*.parquet"), True),
        load("parquet", str(folder / "3.parquet"), True),
        load("json", str(folder / "*.jsonl"), True),
        load("json", str(folder / "3.jsonl"), True),
        load("csv", str(folder / "*.csv"), True),
        load("webdataset", str(folder / "*.tar"), True).select_columns("cls").rename_column("cls", "id"),
        Dataset.from_dict({"id": range(30)}).to_iterable_dataset(6),
        IterableDataset.from_generator(generated, gen_kwargs={"shards": SHARDS}),
    ]


@pytest.fixture(autouse=True)
def small_files_are_cut(monkeypatch):
    monkeypatch.setattr(parts, "_LEAST_BYTES", 7)


def repeated(batch):
    return {"id": [i for i in batch["id"] for _ in range(i % 3)]}


def flattened(batch):
    return {"id": [i for ids in batch["id"] for i in ids]}


def pipeline(rng, sources, depth=0):
    """No step's rows depend on how its groups fall, so every division of a pipeline has the same rows."""
    ds = rng.choice(sources)
    for _ in range(rng.randint(1 - min(depth, 1), 4 - depth)):
        ds = step(rng, ds, lambda: pipeline(rng, sources, depth + 2))
    return ds


def step(rng, ds, another):
    n, seed = rng.randint(1, 9), rng.randrange(99)
    steps = [
        lambda: ds.filter(lambda row: row["id"] % 5),
        lambda: ds.filter(lambda row, i: i % 4, with_indices=True),
        lambda: ds.filter(lambda batch: [i % 7 > 0 for i in batch["id"]], batched=True, batch_size=n),
        lambda: ds.filter(pl.col("id") % 6 != 1) if ds.features else ds,
        lambda: ds.map(lambda row: {"id": row["id"] + 1}),
        lambda: ds.map(lambda row, i: {"id": row["id"] + i}, with_indices=True),
        lambda: ds.map(repeated, batched=True, batch_size=n),
        lambda: ds.shuffle(seed, buffer_size=n, max_buffer_input_shards=rng.choice([1, 2, 10])),
        lambda: ds.shuffle(seed, buffer_size=n * 3),
        lambda: ds.skip(n),
        lambda: ds.take(n * 4),
        lambda: ds.repeat(2),
        lambda: ds.repeat(None).take(40),
        lambda: ds.shard(2, n % 2, contiguous=n > 4),
        lambda: ds.reshard(),
        lambda: ds.prefetch(n * 100),
        lambda: ds.add_column("place", range(999)).map(
            lambda row: {"id": row["id"] + row["place"]}, remove_columns="place"
        ),
        lambda: ds.batch(n).map(flattened, batched=True, batch_size=2),
        lambda: (
            ds.map(lambda row: {"key": row["id"] // 3})
            .batch(by_column="key")
            .select_columns("id")
            .map(flattened, batched=True, batch_size=2)
        ),
        lambda: (
            ds.map(lambda row: {"id": [row["id"]] * (row["id"] % 4)})
            .pack("id", n)
            .map(flattened, batched=True, batch_size=1)
        ),
        lambda: concatenate_datasets([ds, another()]),
        lambda: interleave_datasets(
            [ds, another()], rng.choice([None, [0.6, 0.4]]), seed, None, None, rng.choice(STRATEGIES)
        ),
    ]
    return rng.choice(steps)()


def resumed(ds, state):
    twin = ds.with_format()
    twin.load_state_dict(json.loads(json.dumps(state)))
    return twin


@pytest.mark.parametrize("seed", range(120))
def test_resuming_at_every_row_gives_the_rest(sources, seed):
    rng = random.Random(seed)
    ds = pipeline(rng, sources)
    if seed % 3 == 0:
        ds = split_dataset_by_node(ds, 1, rng.randint(2, 4), even=rng.choice([None, "drop", "repeat"]))
    ds.set_epoch(seed % 2)
    whole, states = [], [ds.state_dict()]
    for row in ds:
        whole.append(row["id"])
        states.append(ds.state_dict())
    for done, state in enumerate(states):
        twin = resumed(ds, state)
        assert column(islice(twin, 2)) == whole[done : done + 2]
        assert column(islice(resumed(ds, twin.state_dict()), 12)) == whole[done + 2 : done + 14]


@pytest.mark.parametrize("seed", range(150))
def test_resizing_again_and_again_gives_each_row_once(sources, monkeypatch, seed):
    rng = random.Random(-seed)
    ds, strategy, seen, states = pipeline(rng, sources), rng.choice(["auto", "examples"]), [], None
    ds.set_epoch(seed % 2)
    whole = column(ds)
    for leg in (rng.randint(0, 4), rng.randint(1, 4), rng.randint(1, 4), None):
        world_size, workers, saved = rng.randint(1, 4), rng.randint(1, 3), []
        for rank in range(world_size):
            for worker in range(workers):
                own = split_dataset_by_node(ds, rank, world_size, strategy).shuffle(rank, buffer_size=3)
                own.set_epoch(seed % 2)
                if states:
                    own.load_state_dict(rng.sample(states, len(states)) if seed % 2 else states)
                with monkeypatch.context() as patch:
                    patch.setattr(passes, "current_worker", lambda seat=Seat(worker, workers): seat)  # noqa: B008
                    seen += column(islice(own, leg))
                    saved.append(json.loads(json.dumps(own.state_dict())))
        states = saved
    assert Counter(seen) == Counter(whole)
