"""This times the preparation of a corpus against datatrove, and then the addition of 5% more files.

python benchmarks/pipeline.py [--rows 60000] [--workers 2]

Both read gzipped JSON Lines, clean and filter the pages, drop near-duplicates and what overlaps a benchmark, and write
the pages that are kept and their tokens. Nothing is downloaded. Beside lazyset's `dev` extra, this needs datatrove,
which wants an older xxhash and so is best kept in a folder of its own:

pip install --no-deps --target FOLDER datatrove==0.10.1 humanize loguru orjson 'xxhash<4'
PYTHONPATH=FOLDER python benchmarks/pipeline.py
"""

import argparse
import gzip
import importlib.util
import io
import json
import os
import re
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import redirect_stderr
from pathlib import Path
from random import Random
from typing import Any

import numpy as np
from measuring import apart, heading, line, run, scratch_folder
from preparation_inputs import BOILERPLATE, byte_level, paragraph, sentence

FILES = 20
COPIES, QUOTING, QUESTIONS = 0.15, 0.01, 2_000
NGRAM, THRESHOLD, OVERLAP = 5, 0.8, 13
BUCKETS, HASHES_PER_BUCKET = 11, 10
"""datatrove's threshold is about (1 / 11) ** (1 / 10), or 0.79. It computes 110 hashes, and lazyset 128."""
UNCERTAIN = (0.5, 0.97)
"""Outside these similarities, a pair goes the wrong way in those buckets about once in a hundred times or less."""
LEAST_WORDS, BLOCK, END = 50, 1024, "<|endoftext|>"
TAG = re.compile(r"<[^>]+>")


def cleaned(text: str) -> str:
    lines = [line.strip() for line in TAG.sub("", text).split("\n")]
    return "\n".join([line for line in lines if line and line not in BOILERPLATE])


def is_long(text: str) -> bool:
    return len(text.split()) >= LEAST_WORDS


def write_inputs(folder: Path, rows: int) -> None:
    """Write pages, of which some are copies with a new ending. A copy's `origin` is the `id` of its original."""
    random, originals = Random(0), []
    questions = [f"{sentence(random)} {sentence(random)} {sentence(random)}" for _ in range(QUESTIONS)]
    (folder / "questions.json").write_text(json.dumps(questions))

    def page(number: int) -> dict:
        if originals and random.random() < COPIES:
            original = originals.pop(random.randrange(len(originals)))
            ending = random.choice(["", sentence(random)])
            return {"id": str(number), "origin": original["id"], "text": f"{original['text']}\n{ending}"}
        lines = [f"<p>{paragraph(random)}</p>" for _ in range(random.randint(1, 8))]
        lines += random.sample(BOILERPLATE, 2) + [random.choice(questions)] * (random.random() < QUOTING)
        originals.append({"id": str(number), "origin": str(number), "text": "\n".join(lines)})
        return originals[-1]

    for file in range(FILES + 1):
        (week := folder / ("first" if file < FILES else "week")).mkdir(exist_ok=True)
        numbers = range(file * rows // FILES, (file + 1) * rows // FILES)
        with gzip.open(week / f"{file:02}.jsonl.gz", "wt", compresslevel=1) as out:
            out.writelines(json.dumps(page(number)) + "\n" for number in numbers)
    byte_level(folder / "tokenizer")


def timed(work: Callable[[], None]) -> list[float]:
    """Return the seconds, the CPU seconds of this process and its finished children, and the load afterwards."""
    wall, cpu = time.perf_counter(), sum(os.times()[:4])
    work()
    return [time.perf_counter() - wall, sum(os.times()[:4]) - cpu, os.getloadavg()[0]]


def with_lazyset(folder: str, week: str) -> list[float]:
    import pandas  # noqa: F401 (pyarrow would import it at first use, and imports are not timed)
    from transformers import PreTrainedTokenizerFast

    import lazyset

    lazyset.disable_progress_bars()

    def work() -> None:
        tokenizer = PreTrainedTokenizerFast.from_pretrained(f"{folder}/tokenizer")
        questions = lazyset.Dataset.from_dict({"text": json.loads(Path(folder, "questions.json").read_text())})
        older = None if week == "first" else lazyset.load_from_disk(f"{folder}/lazyset/pages")
        pages = (
            lazyset.load_dataset("json", data_files=f"{folder}/{week}/*.jsonl.gz", split="train")
            .map(lambda row: {"text": cleaned(row["text"])})
            .filter(lambda row: is_long(row["text"]))
            .drop_near_duplicates("text", threshold=THRESHOLD, ngram=NGRAM, against=older)
            .drop_contaminated(questions, "text", n=OVERLAP)
        )
        blocks = pages.map(lambda row: {"text": row["text"] + END}).tokenize(tokenizer, "text").pack("input_ids", BLOCK)
        blocks.save_to_disk(f"{folder}/lazyset/blocks", mode="append")
        pages.save_to_disk(f"{folder}/lazyset/pages", mode="append")

    return timed(work)


def with_datatrove(folder: str, workers: int) -> list[float]:
    """Run datatrove in its fastest set-up. Its files of tokens need no packing.

    Words are split at spaces, text is normalized no further than lazyset does it, workers are forked, and nothing is
    compressed or shuffled.
    """
    from datatrove.executor import LocalPipelineExecutor
    from datatrove.pipeline import dedup
    from datatrove.pipeline.decont import NGramsDecontConfig, NGramsDecontFilter
    from datatrove.pipeline.filters import LambdaFilter
    from datatrove.pipeline.readers import JsonlReader
    from datatrove.pipeline.tokens import DocumentTokenizer
    from datatrove.pipeline.writers import JsonlWriter
    from datatrove.utils.hashing import create_hash_func
    from datatrove.utils.logging import logger
    from datatrove.utils.text import TextNormConfig, ngrams, simplify_text
    from datatrove.utils.word_tokenizers import WordTokenizer

    class Spaces(WordTokenizer):
        word_tokenize = staticmethod(str.split)
        sent_tokenize = span_tokenize = None

    def clean(documents: Iterator[Any], rank: int, world_size: int) -> Iterator[Any]:
        for document in documents:
            document.text = cleaned(document.text)
            yield document

    def normalizing(punctuation: bool) -> TextNormConfig:
        off = dict.fromkeys(["norm_whitespace", "norm_unicode_diacritics", "norm_numbers"], False)
        return TextNormConfig(remove_punctuation=punctuation, **off)

    out = f"{folder}/datatrove"
    minhash = dedup.MinhashConfig(NGRAM, BUCKETS, HASHES_PER_BUCKET, norm_config=normalizing(False))
    overlap = NGramsDecontConfig(OVERLAP, norm_config=normalizing(True))

    def index_questions() -> None:
        """Write what `NGramsDecontIndexer` would, which cannot run without lighteval."""
        digest, questions = create_hash_func(overlap.hash_config), Path(folder, "questions.json").read_text()
        words = (simplify_text(question, overlap.norm_config).split() for question in json.loads(questions))
        hashes = {digest(" ".join(gram)) for question in words for gram in ngrams(question, OVERLAP)}
        Path(out, "index").mkdir(parents=True)
        np.array(list(hashes), np.uint64).tofile(f"{out}/index/questions.index.hashes")

    def stage(name: str, tasks: int, *steps: Any) -> None:
        logs = f"{out}/logs/{name}"
        with redirect_stderr(io.StringIO()):
            logger.remove()
            LocalPipelineExecutor(list(steps), tasks, min(tasks, workers), logs, start_method="fork").run()

    def work() -> None:
        index_questions()
        stage(
            "signatures",
            workers,
            JsonlReader(f"{folder}/first", add_file_path=False),
            clean,
            LambdaFilter(lambda document: is_long(document.text)),
            JsonlWriter(f"{out}/cleaned", compression=None),
            dedup.MinhashDedupSignature(f"{out}/signatures", minhash, Spaces()),
        )
        pairs = dedup.MinhashDedupBuckets(f"{out}/signatures", f"{out}/pairs", config=minhash, lines_to_buffer=10_000)
        stage("pairs", BUCKETS, pairs)
        stage("groups", 1, dedup.MinhashDedupCluster(f"{out}/pairs", f"{out}/groups", minhash, lines_to_buffer=10_000))
        stage(
            "tokens",
            workers,
            JsonlReader(f"{out}/cleaned", add_file_path=False),
            dedup.MinhashDedupFilter(f"{out}/groups"),
            NGramsDecontFilter(f"{out}/index", overlap, language=Spaces()),
            JsonlWriter(f"{out}/pages", compression=None),
            DocumentTokenizer(
                f"{out}/tokens",
                f"{folder}/tokenizer/tokenizer.json",
                eos_token=END,
                batch_size=1_000,
                shuffle_documents=False,
            ),
        )

    return timed(work)


def read_lines(paths: list[Path]) -> list[dict]:
    contents = (gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes() for path in paths)
    return [json.loads(row) for content in contents for row in content.splitlines()]


def similarity(first: str, second: str) -> float:
    words = (cleaned(text).lower().split() for text in (first, second))
    one, other = ({tuple(each[at : at + NGRAM]) for at in range(len(each) - NGRAM + 1)} for each in words)
    return len(one & other) / len(one | other)


def tokens_by_page(ids: list[str], tokens: np.ndarray, end: int) -> dict[str, bytes]:
    """A page that packing has cut short is left out."""
    parts = np.split(tokens.astype(np.uint16), np.flatnonzero(tokens == end) + 1)[:-1]
    return {page: part.tobytes() for page, part in zip(ids, parts, strict=False)}


def compare(folder: Path) -> str:
    """Check the first run. Either library may keep either page of a pair, so pages are counted by their origin."""
    from tokenizers import Tokenizer

    import lazyset

    ours = lazyset.load_from_disk(f"{folder}/lazyset/pages").to_dict()
    theirs = read_lines(sorted(folder.glob("datatrove/pages/*")))
    texts = defaultdict(list)
    for page in read_lines(sorted(folder.glob("first/*"))):
        texts[page["origin"]].append(page["text"])
    counts = Counter(ours["origin"]), Counter(page["metadata"]["origin"] for page in theirs)
    disputed = [origin for origin in texts if counts[0][origin] != counts[1][origin]]
    for origin in disputed:
        assert len(texts[origin]) == 2, f"only one library kept the page {origin}, which has no copy"
        assert UNCERTAIN[0] < similarity(*texts[origin]) < UNCERTAIN[1], f"the page {origin} is no borderline case"

    end = Tokenizer.from_file(f"{folder}/tokenizer/tokenizer.json").token_to_id(END)
    blocks = lazyset.load_from_disk(f"{folder}/lazyset/blocks").with_format("numpy")[:]["input_ids"]
    files = [np.fromfile(path, np.uint16) for path in sorted(folder.glob("datatrove/tokens/*.ds"))]
    our_tokens = tokens_by_page(ours["id"], blocks.ravel(), end)
    their_tokens = tokens_by_page([page["id"] for page in theirs], np.concatenate(files), end)
    shared = our_tokens.keys() & their_tokens.keys()
    assert shared and all(our_tokens[page] == their_tokens[page] for page in shared), "the tokens differ"
    return (
        f"lazyset kept {len(ours['id']):,} pages and datatrove {len(theirs):,}. They differ on {len(disputed):,} pairs"
        f" near the threshold, and give the same tokens for the {len(shared):,} pages that both kept."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rows", type=int, default=60_000, help="in the first run")
    parser.add_argument("--workers", type=int, default=len(os.sched_getaffinity(0)), help="datatrove's processes")
    options = parser.parse_args()
    if importlib.util.find_spec("datatrove") is None:
        sys.exit("datatrove is not installed. Run this with --help to see how to install it.")
    with scratch_folder() as folder:
        os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", TQDM_DISABLE="1")
        write_inputs(folder, options.rows)
        heading(f"{options.rows:,} pages in {FILES} files", "Seconds", "CPU seconds", "Load")
        line("datatrove", *(theirs := apart(with_datatrove, folder, options.workers, TOKENIZERS_PARALLELISM="false")))
        line("lazyset", *(first := apart(with_lazyset, folder, "first")))
        agreement = compare(folder)
        line("lazyset, one more file", *(week := apart(with_lazyset, folder, "week")))
        print(f"\nlazyset is {theirs[0] / first[0]:.1f}x as fast, and {theirs[1] / first[1]:.1f}x by CPU seconds.")
        print(f"One more file takes {week[0] / first[0]:.0%} of the time, and {week[1] / first[1]:.0%} of the CPU's.")
        print(agreement)


if __name__ == "__main__":
    run(main)
