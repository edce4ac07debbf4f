"""Typical queries through `ds.sql`, and on bare DuckDB over the same Parquet files.

    python benchmarks/queries.py [--data GLOB] [--rows N] [--runs N]

The files need the columns `id`, `text`, `lang` and `score`. Each time covers opening them, the query, and its rows.
"""

import argparse
import statistics
import tempfile
import time
from pathlib import Path

import corpus
import duckdb
import pyarrow.parquet as pq
from measuring import heading, line

import lazyset

QUERIES = {
    "group by": "select lang, count(*) as n, avg(length(text)) as size from self group by lang order by lang",
    "search": "select count(*) as n from self where text like '%tea%' and score > 0.5",
    "top rows": "select id, text from self order by length(text) desc, id limit 100",
    "distinct": "select count(distinct text) as n from self",
    "join": "select a.lang, max(length(b.text)) as n from self a join self b on a.id = b.id + 1 group by 1 order by 1",
}


def with_lazyset(files: str, query: str) -> list[dict]:
    return lazyset.load_dataset("parquet", data_files=files, split="train").sql(query).to_list()


def with_duckdb(files: str, query: str) -> list[dict]:
    with duckdb.connect(config={"autoinstall_known_extensions": False}) as connection:
        connection.read_parquet(files).create_view("self")
        return connection.sql(query).to_arrow_table().to_pylist()


def compare(files: str, runs: int) -> None:
    heading("Query", "lazyset, s", "DuckDB, s", "Ratio")
    for name, query in QUERIES.items():
        assert with_lazyset(files, query) == with_duckdb(files, query), name
        seconds: dict = {with_lazyset: [], with_duckdb: []}
        for _ in range(runs):
            for run, times in seconds.items():
                start = time.perf_counter()
                run(files, query)
                times.append(time.perf_counter() - start)
        ours, bare = map(statistics.median, seconds.values())
        line(name, ours, bare, ours / bare)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--runs", type=int, default=5)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for shard in range(0 if options.data else corpus.SHARDS):
            table = corpus.documents(shard, options.rows // corpus.SHARDS)
            pq.write_table(table, Path(folder) / f"{shard}.parquet", row_group_size=corpus.ROW_GROUP)
        compare(options.data or f"{folder}/*.parquet", options.runs)
