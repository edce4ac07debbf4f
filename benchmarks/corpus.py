"""Seeded input files for the benchmarks."""

import json
import sys
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

SHARDS = 8


def documents(shard: int, rows: int) -> pa.Table:
    """Rows of about 300 bytes, with words whose frequencies fall off as in real text."""
    vocabulary = np.random.default_rng(0)
    letters = np.array(list("etaoinshrdlucmfwypvbg"))
    words = np.array(["".join(vocabulary.choice(letters, 2 + n % 8)) for n in range(20_000)], object)
    random = np.random.default_rng(shard)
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


def write(folder: Path, rows: int) -> None:
    for name in ("parquet", "json"):
        (folder / name).mkdir()
    for shard in range(SHARDS):
        table = documents(shard, rows // SHARDS)
        pq.write_table(table, folder / "parquet" / f"{shard}.parquet", row_group_size=25_000)
        with (folder / "json" / f"{shard}.jsonl").open("w") as out:
            out.writelines(json.dumps(row) + "\n" for row in table.to_pylist())


if __name__ == "__main__":
    write(Path(sys.argv[1]), int(sys.argv[2]))
