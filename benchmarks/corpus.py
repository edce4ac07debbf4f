"""Seeded input files for the benchmarks. Each shape has a folder, and a size in proportion to `rows`."""

import io
import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SHARDS = 8
ROW_GROUP = 25_000


@cache
def vocabulary() -> np.ndarray:
    random, letters = np.random.default_rng(0), np.array(list("etaoinshrdlucmfwypvbg"))
    return np.array(["".join(random.choice(letters, 2 + n % 8)) for n in range(20_000)], object)


def documents(shard: int, rows: int) -> pa.Table:
    """Rows of about 300 bytes, with words whose frequencies fall off as in real text."""
    random, words = np.random.default_rng(shard), vocabulary()
    lengths = random.integers(10, 80, rows)
    drawn = words[random.zipf(1.2, lengths.sum()) % len(words)]
    return pa.table(
        {
            "id": np.arange(shard * rows, (shard + 1) * rows),
            "text": [" ".join(part) for part in np.split(drawn, np.cumsum(lengths)[:-1])],
            "lang": random.choice(["de", "en", "es", "fr"], rows),
            "score": random.random(rows),
        }
    )


def write_json_lines(rows: Iterable[dict], path: Path) -> None:
    with path.open("w") as out:
        out.writelines(json.dumps(row) + "\n" for row in rows)


def text(folder: Path, rows: int) -> None:
    for shard in range(SHARDS):
        table = documents(shard, rows // SHARDS)
        pq.write_table(table, folder / f"{shard}.parquet", row_group_size=ROW_GROUP)
        write_json_lines(table.to_pylist(), folder / f"{shard}.json")


def wide(folder: Path, rows: int) -> None:
    """200 columns of integers, floats and short strings."""
    count = rows // 25 // SHARDS
    for shard in range(SHARDS):
        random, columns = np.random.default_rng(shard), {"id": np.arange(shard * count, (shard + 1) * count)}
        for number in range(1, 200):
            drawn = random.integers(0, 1000, count)
            columns[f"c{number}"] = (drawn, random.random(count), vocabulary()[drawn])[number % 3]
        pq.write_table(pa.table(columns), folder / f"{shard}.parquet", row_group_size=ROW_GROUP)


def chats(folder: Path, rows: int) -> None:
    """Conversations of two to eight messages."""
    count = rows // 5 // SHARDS
    for shard in range(SHARDS):
        turns = np.random.default_rng(shard).integers(1, 5, count) * 2
        texts = iter(documents(shard, int(turns.sum()))["text"].to_pylist())
        talks = [
            {
                "id": shard * count + place,
                "messages": [{"role": ("user", "assistant")[n % 2], "content": next(texts)} for n in range(length)],
                "meta": {"source": f"site {place % 7}", "turns": length},
            }
            for place, length in enumerate(turns.tolist())
        ]
        pq.write_table(pa.Table.from_pylist(talks), folder / f"{shard}.parquet", row_group_size=5_000)
        write_json_lines(talks, folder / f"{shard}.json")


def images(folder: Path, rows: int) -> None:
    """JPEGs of 160 by 160 pixels with labels, in Parquet as the Hub stores them."""
    from PIL import Image

    features = {"id": {"_type": "Value", "dtype": "int64"}, "image": {"_type": "Image"}}
    features["label"] = features["id"]
    metadata, count = {"huggingface": json.dumps({"info": {"features": features}})}, rows // 50 // SHARDS
    for shard in range(SHARDS):
        random, pictures = np.random.default_rng(shard), []
        for _ in range(count):
            coarse = Image.fromarray(random.integers(0, 256, (20, 20, 3), np.uint8))
            coarse.resize((160, 160)).save(encoded := io.BytesIO(), "JPEG")
            pictures.append({"bytes": encoded.getvalue(), "path": f"{shard}-{len(pictures)}.jpg"})
        ids = np.arange(shard * count, (shard + 1) * count)
        table = pa.table({"id": ids, "image": pictures, "label": ids % 10}, metadata=metadata)
        pq.write_table(table, folder / f"{shard}.parquet", row_group_size=100)


def tokens(folder: Path, rows: int) -> None:
    """Text, and BERT's kind of tokenizer trained on it, so that nothing is downloaded."""
    from tokenizers import BertWordPieceTokenizer

    table = documents(0, rows // 10)
    pq.write_table(table, folder / "0.parquet", row_group_size=ROW_GROUP)
    tokenizer = BertWordPieceTokenizer()
    tokenizer.train_from_iterator(table["text"].to_pylist(), vocab_size=8_000, show_progress=False)
    tokenizer.save(str(folder / "tokenizer"))


def small_files(folder: Path, rows: int) -> None:
    """Files of fifty rows."""
    table = documents(0, rows // 5)
    for number, start in enumerate(range(0, len(table), 50)):
        pq.write_table(table.slice(start, 50), folder / f"{number:05}.parquet")
        write_json_lines(table.slice(start, 50).to_pylist(), folder / f"{number:05}.json")


def one_group(folder: Path, rows: int) -> None:
    """All the rows in one row group."""
    table = pa.concat_tables(documents(shard, rows // SHARDS) for shard in range(SHARDS))
    pq.write_table(table, folder / "0.parquet", row_group_size=rows)


SHAPES = {shape.__name__: shape for shape in (text, wide, chats, images, tokens, small_files, one_group)}
