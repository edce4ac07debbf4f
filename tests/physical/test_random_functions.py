"""Random functions, some with hidden effects, give what `datasets` gives, while their inputs and captures change."""

import os
import random

import pytest
from helpers import define, verdict

import lazyset

ROWS, RARE = 24, 21

SETTING = """
import dataclasses, os, random, re
from collections import defaultdict

SCALE, WORDS, TABLE, STOP = 2, ["b", "c"], {"k": [1]}, {"a1", "a3"}
LOG, COUNTS, total = [], defaultdict(int), 0
note, draw, generator = LOG.append, random.random, random.Random(0)

@dataclasses.dataclass
class Settings:
    least: int = 3
    reads: int = 0

    @property
    def twice(self):
        return 2 * self.least

    @property
    def watched(self):
        self.reads += 1
        return self.reads

settings = Settings()

def helper(n):
    return n + SCALE

def into(items, n):
    items += [n]
    return len(items)

def bump():
    global total
    total += 1
    return total

def abs(n):  # It hides the builtin.
    LOG.append("abs")
    return n

def side_file():
    with open(SIDE) as file:
        return int(file.read())

def observed():
    return list(LOG), dict(COUNTS), total, settings.reads, dict(TABLE), list(WORDS), random.random(), generator.random()
"""

PURE = """
n * SCALE
helper(n)
len(text) + len(WORDS)
int(text in STOP)
TABLE["k"][-1]
settings.least + Settings.least
settings.twice
len(re.findall("a|1", text))
into([n], 1)
into(list(WORDS), n)
sum(len(str(word)) for word in WORDS)
""".strip().splitlines()

HIDDEN = """
note(n) or 0
into(LOG, n)
into(TABLE["k"], n)
into((lambda: WORDS)(), n)
COUNTS[text] + len(COUNTS)
settings.watched
bump()
abs(n)
int(draw() * 1000)
generator.randrange(1000)
len(TABLE.setdefault(text, [])) + len(TABLE)
""".strip().splitlines()

OUTSIDE = ["side_file()", "int(os.environ['OUTSIDE'])"]
"""Neither library's cache sees these."""

EDITS = [
    "SCALE += 1",
    "WORDS.append('d')",
    "TABLE['k'][-1] += 5",
    "STOP.add('a2')",
    "settings.least += 1",
    "Settings.least += 1",
    "def helper(n):\n    return n - SCALE",
    "len = lambda items: 7",
    "",
]


def random_function(draws, name):
    terms = draws.sample(PURE, draws.randint(1, 2))
    if draws.random() < 0.5:
        hidden = draws.choice(HIDDEN + OUTSIDE * 2)
        terms.append(f"(({hidden}) if n == {RARE} else 0)" if draws.random() < 0.6 else hidden)
    value = f"(lambda n, text: {' + '.join(f'({term})' for term in terms)})"
    verb, batched = draws.choice(["map", "map", "filter"]), draws.random() < 0.3
    one = f"{value}(%s)" + " %% 3 > 0" * (verb == "filter")
    result = (
        f"[{one % 'n, text'} for n, text in zip(row['n'], row['text'])]" if batched else one % "row['n'], row['text']"
    )
    source = f"def {name}(row):\n    return {result if verb == 'filter' else f'dict({name}={result})'}\n"
    return source, f"ds = ds.{verb}({name}, batched={batched}, batch_size=5, writer_batch_size=5)\n"


class Program:
    """One script, run several times over in one library. Each run starts from the same variables, and its edits."""

    def __init__(self, lib, folder, functions, calls, **options):
        self.lib, self.folder, self.functions, self.calls, self.options = lib, folder, functions, calls, options

    def run(self, files, edits, later_edit):
        scope = define(SETTING + self.functions + "\n".join(edits), SIDE=str(self.folder / "side"))
        if isinstance(files, dict):
            scope["ds"] = self.lib.Dataset.from_dict(files)
        else:
            scope["ds"] = self.lib.load_dataset(
                "json", data_files=files, split="train", cache_dir=self.options.get("cache_dir")
            )
        random.seed(0)
        exec(self.calls, scope)
        effects = repr(scope["observed"]())
        exec(later_edit, scope)
        self.last = scope["ds"]
        return scope["ds"].to_list(), effects


@pytest.mark.parametrize("seed", range(int(os.environ.get("EXAMPLES", "60"))))
def test_a_program_gives_what_it_gives_in_datasets(seed, hf, tmp_path, jsonl, monkeypatch):
    draws = random.Random(seed)
    functions, calls = map(
        "".join, zip(*(random_function(draws, f"f{n}") for n in range(draws.randint(1, 2))), strict=True)
    )
    in_memory, edits, version = draws.random() < 0.3, [], 0
    ours = Program(lazyset, tmp_path, functions, calls)
    uncached = Program(hf, tmp_path, functions, calls, cache_dir=str(tmp_path / "uncached"))
    cached = Program(
        hf,
        tmp_path,
        functions,
        calls.replace("=5)", "=5, load_from_cache_file=True)"),
        cache_dir=str(tmp_path / "cached"),
    )
    parts = [[{"n": n, "text": f"a{n % 5}"} for n in range(start, start + ROWS // 2)] for start in (0, ROWS // 2)]
    files = [jsonl(f"{number}.jsonl", rows) for number, rows in enumerate(parts)]
    for _ in range(5):
        (tmp_path / "side").write_text(str(version))
        monkeypatch.setenv("OUTSIDE", str(version))
        data = {name: [row[name] for rows in parts for row in rows] for name in ("n", "text")} if in_memory else files
        later_edit = draws.choice(EDITS)
        allowed = [uncached.run(data, edits, later_edit)]
        if any(term in functions for term in OUTSIDE):
            hf.enable_caching()
            try:
                allowed.append(cached.run(data, edits, later_edit))
            finally:
                hf.disable_caching()
        assert ours.run(data, edits, later_edit) in allowed, functions + calls + "\n".join(edits)
        if not any(term in functions for term in HIDDEN + OUTSIDE) and "len = lambda items: 7" not in edits:
            assert verdict(ours.last) == "proved"
        match draws.choice(["captures", "row", "file", "outside", "nothing"]):
            case "captures":
                edits.append(draws.choice(EDITS))
            case "row":
                draws.choice(parts[0])["text"] += "1"
                jsonl("0.jsonl", parts[0])
            case "file":
                parts.insert(1, [{"n": 99, "text": "new"}])
                files.insert(1, jsonl(f"new{len(files)}.jsonl", parts[1]))
            case "outside":
                version += 1
