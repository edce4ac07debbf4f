"""Programs that run unchanged on either library. Each opens its files itself, and returns a checksum of its result."""

import hashlib
from collections.abc import Callable
from itertools import chain, islice
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pyarrow.parquet as pq


class Inputs(NamedTuple):
    lib: ModuleType
    data: Path
    out: Path

    def load(self, kind: str = "parquet", **options: Any) -> Any:
        return self.lib.load_dataset(kind, data_files=str(self.data / f"*.{kind}"), split="train", **options)

    def export(self, ds: Any, column: str) -> str:
        ds.to_parquet(self.out / "result.parquet")
        return digest(pq.read_table(self.out / "result.parquet", columns=[column])[column].to_numpy())


Job = Callable[[Inputs], Any]
JOBS: dict[str, dict[str, Job]] = {}
"""By the shape of their data, and by name."""


def on(*shapes: str) -> Callable[[Job], Job]:
    def register(job: Job) -> Job:
        for shape in shapes:
            JOBS.setdefault(shape, {})[job.__name__] = job
        return job

    return register


def digest(numbers: Any) -> str:
    """It depends on their order."""
    return hashlib.sha256(np.asarray(numbers, np.int64).tobytes()).hexdigest()


def positions(ds: Any, count: int) -> list[int]:
    return np.random.default_rng(0).integers(0, len(ds), count).tolist()


@on("text", "wide", "small_files", "one_group")
def open_parquet(given: Inputs) -> Any:
    ds = given.load()
    return len(ds), ds[0]["id"], ds[-1]["id"]


@on("text", "chats", "small_files")
def load_json_lines(given: Inputs) -> Any:
    ds = given.load("json")
    return len(ds), ds[-1]


@on("text", "wide", "chats", "small_files", "one_group")
def iterate(given: Inputs) -> Any:
    return digest([row["id"] for row in given.load()])


@on("text", "wide", "chats", "small_files", "one_group")
def stream(given: Inputs) -> Any:
    return digest([row["id"] for row in given.load(streaming=True)])


@on("text", "wide", "chats", "one_group")
def shuffled_batches(given: Inputs) -> Any:
    return digest([batch["id"][0] for batch in given.load().shuffle(seed=0).iter(256)])


@on("text", "wide", "chats")
def random_rows(given: Inputs) -> Any:
    ds = given.load()
    return digest([ds[place]["id"] for place in positions(ds, len(ds) // 20)])


@on("text")
def filter_map_export(given: Inputs) -> Any:
    ds = given.load().filter(lambda row: row["lang"] == "en").map(lambda row: {"size": len(row["text"])})
    return given.export(ds.shuffle(seed=0), "size")


@on("text")
def sort_export(given: Inputs) -> Any:
    return given.export(given.load().sort("score"), "id")


@on("text")
def stream_filter_map(given: Inputs) -> Any:
    ds = given.load(streaming=True).filter(lambda row: row["score"] > 0.5)
    return digest([row["size"] for row in islice(ds.map(lambda row: {"size": len(row["text"])}), 200_000)])


@on("wide")
def filter_map_three_columns(given: Inputs) -> Any:
    ds = given.load().filter(lambda row: row["c1"] > 0.5).map(lambda row: {"sum": row["c3"] + row["c6"]})
    return digest(ds["sum"][:])


@on("chats")
def apply_template(given: Inputs) -> Any:
    def render(row: dict) -> dict:
        text = "".join(f"<|{turn['role']}|>{turn['content']}\n" for turn in row["messages"])
        return {"text": text, "size": len(text)}

    ds = given.load().filter(lambda row: row["meta"]["turns"] > 2)
    return given.export(ds.map(render, remove_columns="messages"), "size")


@on("chats")
def add_system_message(given: Inputs) -> Any:
    ds = given.load().map(lambda row: {"messages": [{"role": "system", "content": "Be brief."}, *row["messages"]]})
    return given.export(ds, "id"), ds[-1]


@on("images")
def decode_shuffled(given: Inputs) -> Any:
    ds = given.load().shuffle(seed=0).with_format("numpy")
    return digest([batch["image"][:, 0, 0].sum() for batch in ds.iter(64)])


@on("images")
def stream_decoded(given: Inputs) -> Any:
    return digest([row["image"].getpixel((0, 0)) for row in given.load(streaming=True)])


@on("images")
def filter_relabel_export(given: Inputs) -> Any:
    ds = given.load().filter(lambda row: row["label"] < 5)
    return given.export(ds.map(lambda row: {"label": row["label"] + 1}), "label")


def tokenizer_of(given: Inputs) -> Any:
    from transformers import PreTrainedTokenizerFast

    return PreTrainedTokenizerFast(tokenizer_file=str(given.data / "tokenizer"), pad_token="[PAD]")


@on("tokens")
def tokenize_pad_load(given: Inputs) -> Any:
    from torch.utils.data import DataLoader

    tokenizer, ds = tokenizer_of(given), given.load()
    ds = ds.map(
        lambda batch: tokenizer(batch["text"], padding="max_length", truncation=True, max_length=128),
        batched=True,
        remove_columns=ds.column_names,
    )
    loader = DataLoader(ds.shuffle(seed=0).with_format("torch"), batch_size=64)
    return digest([batch["input_ids"].sum() for batch in loader])


@on("tokens")
def tokenize_and_group(given: Inputs) -> Any:
    def group(batch: dict) -> dict:
        joined = {name: list(chain.from_iterable(batch[name])) for name in batch}
        return {name: [ids[at : at + 512] for at in range(0, len(ids) - 511, 512)] for name, ids in joined.items()}

    tokenizer, ds = tokenizer_of(given), given.load()
    ds = ds.map(lambda batch: tokenizer(batch["text"]), batched=True, remove_columns=ds.column_names)
    return digest(ds.map(group, batched=True).with_format("numpy")["input_ids"][:])
