"""Splitting between ranks, and resuming on another number of them."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter
from itertools import islice
from pathlib import Path

import pytest
from helpers import column, load

from lazyset import Dataset, interleave_datasets
from lazyset.distributed import split_dataset_by_node
from lazyset.errors import StateError

SAMPLES = Path(__file__).parents[1] / "samples"


def counting(length, shards=1):
    return Dataset.from_dict({"id": range(length)}).to_iterable_dataset(shards)


def ranks(dataset, world_size, **options):
    return [split_dataset_by_node(dataset, rank, world_size, **options) for rank in range(world_size)]


@pytest.mark.parametrize("strategy", ["auto", "shards", "examples"])
@pytest.mark.parametrize("world_size", [1, 2, 3, 4])
def test_shares_are_those_of_datasets(same, strategy, world_size):
    def program(lib):
        split = __import__(f"{lib.__name__}.distributed").distributed.split_dataset_by_node
        rows = lib.Dataset.from_dict({"id": range(14)})
        stream = rows.to_iterable_dataset(4).map(lambda row: {"n": 1})
        return [(split(rows, n, world_size), split(stream, n, world_size, strategy)) for n in range(world_size)]

    same(program)


PIPELINES = {
    "indexed": lambda: Dataset.from_dict({"id": range(23)}),
    "counted": lambda: counting(23, 4).map(lambda row: {"n": 1}).shuffle(0, buffer_size=5),
    "filtered": lambda: counting(46, 4).filter(lambda row: row["id"] < 23).shuffle(0, buffer_size=5),
}


@pytest.mark.parametrize("world_size", [2, 4, 5, 50])
@pytest.mark.parametrize("name", PIPELINES)
def test_even_ranks_have_one_length(name, world_size):
    dropped, repeated = (
        [column(own) for own in ranks(PIPELINES[name](), world_size, even=even)] for even in ("drop", "repeat")
    )
    assert {len(own) for own in dropped} == {23 // world_size}
    assert len({i for own in dropped for i in own}) == 23 // world_size * world_size
    assert {len(own) for own in repeated} == {-(-23 // world_size)}
    assert {i for own in repeated for i in own} == set(range(23))


@pytest.mark.parametrize("name", ["counted", "filtered"])
def test_even_ranks_stay_even_through_resizes_and_their_states_stay_small(name):
    seen, states = [], None
    for world_size, leg in [(2, 1), (3, 1), (4, 1), (5, None)]:
        streams = ranks(PIPELINES[name](), world_size, even="repeat")
        for stream in streams if states else ():
            stream.load_state_dict(states)
        legs = [column(islice(stream, leg)) for stream in streams]
        assert len(set(map(len, legs))) == 1
        seen, states = seen + legs, [stream.state_dict() for stream in streams]
        assert len(states[0]["lanes"]) <= 2
    assert {i for own in seen for i in own} == set(range(23))


def test_more_ranks_than_lanes_share_as_few_as_they_can():
    old, new = ranks(counting(600, 6), 2), ranks(counting(600, 6), 6)
    assert [len(list(islice(stream, 30))) for stream in old] == [30, 30]
    for stream in new:
        stream.load_state_dict([each.state_dict() for each in old])
    assert [(len(list(stream)), len(stream.state_dict()["lanes"])) for stream in new] == [(90, 1)] * 6
    assert [len(list(stream)) for stream in new] == [100] * 6


def test_endless_lanes_are_all_read_after_a_resize():
    states = [stream.state_dict() for stream in ranks(counting(8, 8).repeat(None), 8)]
    alone = counting(8, 8).repeat(None)
    alone.load_state_dict(states)
    assert set(column(islice(alone, 500))) == set(range(8))


@pytest.mark.parametrize(
    ("message", "choose"),
    [
        ("rank 1 of 3, and this stream is rank 0 of 2", lambda states: states[1]),
        ("rank 1 of 3 is missing", lambda states: states[::2]),
        ("exactly once", lambda states: [*states, states[0]]),
        ("different epochs", lambda states: [states[0] | {"epoch": 1}, *states[1:]]),
        ("empty", lambda states: []),
        (
            "shard_idx is 9",
            lambda states: [own | {"examples_iterable": own["examples_iterable"] | {"shard_idx": 9}} for own in states],
        ),
    ],
)
def test_states_that_would_lose_or_repeat_rows_are_refused(message, choose):
    states = [stream.state_dict() for stream in ranks(counting(60, 6), 3)]
    with pytest.raises(StateError, match=message):
        split_dataset_by_node(counting(60, 6), 0, 2).load_state_dict(choose(states))


def test_a_split_that_cannot_be_right_is_refused():
    stream = counting(9, 3)
    for unseeded in (stream.shuffle(), interleave_datasets([stream, stream], [0.5, 0.5])):
        with pytest.raises(ValueError, match="same seed"):
            ranks(unseeded, 2)
    for unfit in (counting(9), stream.take(5)):
        with pytest.raises(ValueError, match="strategy='auto'"):
            ranks(unfit, 2, strategy="shards")


def sampled_ranks(world_size):
    rows = load("json", str(SAMPLES / "numbers.jsonl"), True).repeat(3)
    stream = interleave_datasets(
        [rows.shuffle(1, buffer_size=4), counting(40, 2).shuffle(2, buffer_size=6)], [0.4, 0.6], 3
    )
    streams = [own.batch(2).pack("id", 3) for own in ranks(stream, world_size)]
    for own in streams:
        own.set_epoch(1)
    return streams


def test_rank_states_of_version_1_still_resume():
    sample = json.loads((SAMPLES / "rank_states_v1.json").read_text())
    [stream] = sampled_ranks(1)
    stream.load_state_dict(sample["states"])
    assert column(stream) == sample["remaining"]


TRAINER = """
import json, os, sys, time
from pathlib import Path
import torch.distributed as dist
import lazyset
from lazyset.loader import DataLoader

rank, world_size, workers, last_step = map(int, sys.argv[1:])
dist.init_process_group("gloo", f"file://{Path.cwd()}/group-{world_size}", rank=rank, world_size=world_size)
stream = lazyset.load_dataset("parquet", data_files="*.parquet", split="train", streaming=True)
stream = stream.filter(lambda row: row["id"] % 7).shuffle(seed=0, buffer_size=16)
loader = DataLoader(lazyset.distributed.split_dataset_by_node(stream, rank, world_size), 4, num_workers=workers)
path = Path("checkpoint.json")
checkpoint = json.loads(path.read_text()) if path.exists() else {"seen": []}
if "states" in checkpoint:
    loader.load_state_dict(checkpoint["states"])
batches, gathered = iter(loader), [None] * world_size
for step in range(1000):
    batch = next(batches, None)
    if step == last_step:  # This batch is read, and never reaches a checkpoint.
        dist.barrier()
        print("waiting", flush=True)
        time.sleep(600)
    dist.all_gather_object(gathered, (batch["id"].tolist() if batch else [], loader.state_dict()))
    checkpoint["seen"] += [i for ids, _ in gathered for i in ids]
    checkpoint["states"] = [state for _, state in gathered]
    if rank == 0:
        path.write_text(json.dumps(checkpoint))
    if not any(ids for ids, _ in gathered):
        break
dist.destroy_process_group()
"""


@pytest.mark.torch
def test_a_killed_job_resumes_on_another_number_of_ranks(parquet, write, tmp_path):
    for shard in range(4):
        parquet({"id": range(shard * 70, shard * 70 + 70)}, f"{shard}.parquet", row_group_size=16)
    script, loopback = write("trainer.py", TRAINER), "lo0" if sys.platform == "darwin" else "lo"
    options = {"cwd": tmp_path, "env": os.environ | {"GLOO_SOCKET_IFNAME": loopback}, "start_new_session": True}
    for world_size, workers, last_step in [(2, 2, 5), (3, 0, 4), (1, 2, -1)]:
        commands = [[sys.executable, script, *map(str, (n, world_size, workers, last_step))] for n in range(world_size)]
        processes = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) for command in commands]
        try:
            if last_step < 0:
                assert [process.wait(200) for process in processes] == [0]
            else:
                assert [process.stdout.readline() for process in processes] == ["waiting\n"] * world_size
        finally:
            for process in processes:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                process.communicate()
    seen = json.loads((tmp_path / "checkpoint.json").read_text())["seen"]
    assert Counter(seen) == Counter(i for i in range(280) if i % 7)
