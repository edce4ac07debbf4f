"""Dropping near-duplicates, against datasketch: seconds, and recall and precision by exact Jaccard similarity.

python benchmarks/near_duplicates.py [--data 'docs/*.parquet'] [--rows 150000] [--threshold 0.7 0.8]
"""

import argparse
import glob
import random
import time
from collections import defaultdict

import corpus
import pyarrow.parquet as pq
import xxhash
from datasketch import MinHash, MinHashLSH

import lazyset

NGRAM, NUM_PERM = 5, 128
PLANTED, SAMPLE = 0.2, 20_000
MARGIN = 0.1


def read(data: str | None, rows: int) -> list[str]:
    if data is None:
        return corpus.documents(0, rows)["text"].to_pylist()
    texts: list[str] = []
    for path in sorted(glob.glob(data)):
        for batch in pq.ParquetFile(path).iter_batches(columns=["text"]):
            texts += batch["text"].drop_null().to_pylist()
            if len(texts) >= rows:
                return texts[:rows]
    if not texts:
        raise SystemExit(f"no texts in {data}")
    return texts


def plant(texts: list[str]) -> list[str]:
    """The texts, then copies of some with up to a third of the words, in one stretch, replaced or cut."""
    rng = random.Random(0)
    copies = []
    for text in rng.sample(texts, int(len(texts) * PLANTED)):
        words = text.split()
        length = round(len(words) * rng.random() ** 2 / 3)
        start = rng.choice([0, rng.randint(0, len(words) - length), len(words) - length])
        words[start : start + length] = [f"new{rng.randrange(10**6)}" for _ in range(rng.choice([0, length]))]
        copies.append(" ".join(words))
    return texts + copies


def shingles(text: str) -> set[bytes]:
    """The same as lazyset's, for scripts that are written with spaces."""
    words = text.lower().encode().split() if text.isascii() else [word.encode() for word in text.lower().split()]
    if len(words) < NGRAM:
        return {b" ".join(words)}
    return set(map(b" ".join, zip(*(words[start:] for start in range(NGRAM)), strict=False)))


def with_lazyset(texts: list[str], threshold: float) -> set[int]:
    rows = lazyset.Dataset.from_dict({"row": range(len(texts)), "text": texts})
    return set(rows.drop_near_duplicates("text", threshold=threshold)["row"])


def with_datasketch(texts: list[str], threshold: float, verify: bool = False) -> set[int]:
    """With xxHash, which is faster than its default, SHA-1. To verify, look for more candidates and check each."""
    index = MinHashLSH(threshold, NUM_PERM, weights=(0.05, 0.95) if verify else (0.5, 0.5))
    sketches = MinHash.bulk(map(shingles, texts), num_perm=NUM_PERM, hashfunc=xxhash.xxh32_intdigest)
    kept = set()
    for row, sketch in enumerate(sketches):
        if not any(not verify or sketch.jaccard(sketches[other]) >= threshold for other in index.query(sketch)):
            kept.add(row)
        index.insert(row, sketch, check_duplication=False)
    return kept


def best_similarities(texts: list[str], sample: list[int]) -> dict[int, float]:
    """For each row of the sample, its exact similarity to the most similar of all earlier rows."""
    sets = {row: shingles(texts[row]) for row in sample}
    holders = defaultdict(list)
    for row, own in sets.items():
        for shingle in own:
            holders[shingle].append(row)
    best = dict.fromkeys(sample, 0.0)
    for earlier, text in enumerate(texts):
        other = shingles(text)
        for row in {row for shingle in other for row in holders.get(shingle, ()) if row > earlier}:
            shared = len(sets[row] & other)
            best[row] = max(best[row], shared / (len(sets[row]) + len(other) - shared))
    return best


def share(rows: set[int], among: set[int]) -> str:
    return f"{len(rows & among) / len(among):.3f}" if among else "-"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", help="a glob of Parquet files with a `text` column")
    parser.add_argument("--rows", type=int, default=150_000, help="before copies are planted")
    parser.add_argument("--threshold", type=float, nargs="+", default=[0.8])
    options = parser.parse_args()
    lazyset.disable_progress_bars()
    texts = plant(read(options.data, options.rows))
    best = best_similarities(texts, random.Random(1).sample(range(len(texts)), min(SAMPLE, len(texts))))
    contenders = {
        "lazyset": with_lazyset,
        "datasketch": with_datasketch,
        "datasketch, verified": lambda texts, threshold: with_datasketch(texts, threshold, verify=True),
    }
    print(f"{len(texts):,} rows, of which {len(best):,} are checked\n")
    print(
        "| Threshold | Library | Seconds | CPU seconds | Recall | Precision "
        f"| Recall, {MARGIN} or more above | Dropped, {MARGIN} or more below |"
    )
    print("|---|---|" + "--:|" * 6)
    for threshold in options.threshold:
        duplicates = {row for row in best if best[row] >= threshold}
        clear = {row for row in best if best[row] >= min(1, threshold + MARGIN)}
        distinct = {row for row in best if best[row] <= threshold - MARGIN}
        for name, run in contenders.items():
            wall, cpu = time.perf_counter(), time.process_time()
            kept = run(texts, threshold)
            wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
            dropped = best.keys() - kept
            print(
                f"| {threshold} | {name} | {wall:.1f} | {cpu:.1f} | {share(dropped, duplicates)} "
                f"| {share(duplicates, dropped)} | {share(dropped, clear)} | {len(dropped & distinct)} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
