"""A compiled function gives exactly what Python gives: the values, the types and the exceptions."""

import math
import os
import random
import re
from functools import partial
from itertools import chain

import pyarrow as pa
import pytest
from helpers import define, run_script

from lazyset import ClassLabel, Dataset, Features, Value
from lazyset.physical.functions import start
from lazyset.streaming.functions import choosing
from lazyset.udf.compiler import Compiler

COUNT = int(os.environ.get("EXAMPLES", "100"))
pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning")

CAPTURED = """
import json, math, re
from functools import partial
from itertools import chain

STOP, NAMES, SIZES = {"a", "the", "İ", None}, ["no", "yes", "maybe"], {"a": 1, "b": 2, "": 0}
MANY, TEMPLATE, LIMIT = list(range(40)), "<{name}|{0:>3}|{{}}>", 3
SYSTEM = {"role": "system", "content": "Be brief."}

class options:
    least, prefix = 2, "> "

def clipped(number, most=LIMIT):
    if number > most:
        return most
    return number

def turn(role, content):
    made = {"role": role}
    made["content"] = content
    return made

def shout(text, *, mark):
    return text.upper() + mark if text else "-"

exclaim = partial(shout, mark="!")
"""

TEXTS = ["", " ", "a", "b", "the cat", "The  Cat sat", " \x1fpadded\xa0", "İß ǅ", "e\u0301²", "last 12\n", "中文 😀"]
TEXTS += ["a,b,,c", "12", " 3", "-0", "1e5", "x\ny\r\nz\n", "\u2003em\u3000space\x85", "\u0391\u03a3 \u03c3", "K\u212a"]
TEXTS += ["tab\there", "\x00nul", "a_b-c"]
COLUMNS = {
    "text": (pa.string(), TEXTS),
    "other": (pa.string(), [*TEXTS[:8], None]),
    "small": (pa.int8(), [0, 1, -1, 2, 3, 7, 100, 127, -128, None]),
    "big": (pa.int64(), [0, 1, 2, 3, -7, 10, 5, 4, 2**31, 2**53 + 1, 2**62, -(2**63)]),
    "share": (pa.float32(), [0.1, 0.5, 2.5, 3.5, -1.5, -0.0, 0.0, 1e-5, 3e38, math.inf, math.nan, None]),
    "flag": (pa.bool_(), [True, False, True, False, None]),
    "ids": (pa.list_(pa.int32()), [[1, 2, 3], [5], [7, 7], [0, -2], [6] * 9, [2**31 - 1], [4, 1], [], [1, None], None]),
    "chat": (
        pa.list_(pa.struct({"role": pa.string(), "content": pa.string()})),
        [[{"role": "user", "content": "Hi é"}, {"role": "bot", "content": ""}], [{"role": "bot", "content": "a b"}]] * 3
        + [[], [{"role": "user", "content": None}], [None]],
    ),
}

PATTERNS = [
    *[
        r"\d+$",
        r"\w+",
        r"\s+",
        r"^a",
        r"[^a-c]",
        r"\bcat\b",
        r"(?i)k|the",
        r"(?m)^y$|z$",
        r"a.*?c",
        r"(?s)x.y",
        r"\S\W",
    ],
    *[r"a|ab|,+", r"(a)\1", r"x*", r"[\s,]{1,2}", r"é|中", r"t(?=h)", r"\D\Z", r"^\s+|\s+$", r"[^\W\d]"],
]

# Each capital letter in braces stands for an expression of that type.
GRAMMAR = {
    "I": """
        row["small"] ; row["big"] ; 0 ; 1 ; 2 ; -3 ; LIMIT ; options.least ;;
        ({I} + {I}) ; ({I} - {I}) ; ({I} * {I}) ; ({I} // {I}) ; ({I} % {I}) ; (-{I}) ; abs({I}) ; ({I} ** 2) ;
        len({T}) ; len({L}) ; len({W}) ; len({T}.split()) ; sum({L}) ; max({L}) ; min({I}, {I}) ; max({I}, {I}, 1) ;
        {L}[{I}] ; {L}[-1] ; int({F}) ; int({B}) ; int({T}) ; round({F}) ; math.floor({F}) ;
        ({I} if {B} else {I}) ; ({I} or {I}) ;
        clipped({I}) ; clipped({I}, most={I}) ; SIZES[{T}] ; SIZES.get({T}, -1) ; SIZES.get({T}) ; {T}.count("a") ;
        {T}.find({T}) ; {L}.count({I}) ; sum(c.isdigit() for c in {T}) ; sum(1 for w in {W} if w in STOP) ;
        len({T}.encode()) ; ({B} + {B}) ; len(row["chat"]) ; MANY[{I}]
    """,
    "F": """
        row["share"] ; 0.5 ; 0.1 ;;
        ({F} + {I}) ; ({F} * {F}) ; ({I} / {I}) ; ({F} / {F}) ; ({F} // {F}) ; ({F} % {I}) ; ({I} - {F}) ; (-{F}) ;
        abs({F}) ; float({I}) ; float({T}) ; round({F}, 1) ; math.log({F}) ; ({F} ** 2) ; max({F}, {F}) ;
        ({F} if {B} else 0) ; ({F} if {B} else None) ; sum([{F}, {F}]) ; min([n / 2 for n in {L}])
    """,
    "B": """
        row["flag"] ; True ;;
        ({I} < {I}) ; ({I} == {F}) ; ({F} >= {F}) ; ({I} != {I}) ; ({T} == {T}) ; ({T} != "b") ; ({T} < {T}) ;
        ({T} == {I}) ; (0 < {I} <= {I}) ; ({T} is None) ; ({I} is not None) ; ({B} == {I}) ; (not {T}) ; (not {F}) ;
        (not {L}) ; ({B} and {B}) ; ({B} or {B}) ; bool({T} and {I}) ; ("a" in {T}) ; ({T} in {T}) ; ({T} in STOP) ;
        ({T} in ("a", None)) ; ({I} not in [1, 2.0]) ; ({I} in {L}) ; ({T} in {W}) ; ({I} in {{1, 7}}) ; ({L} == []) ;
        {T}.startswith("a") ; {T}.endswith(("t", "\\n")) ; {T}.isalpha() ; {T}.isupper() ; {T}.islower() ;
        {T}.isalnum() ; {T}.isspace() ; {T}.isascii() ; bool(re.search({P}, {T})) ; (re.match({P}, {T}) is None) ;
        (not re.compile({P}).fullmatch({T})) ; bool(re.search({P}, {T}, flags=re.I)) ; any(n > {I} for n in {L}) ;
        all({W}) ; any(w in {T} for w in NAMES) ; isinstance({T}, str) ; isinstance({I}, (float, int)) ;
        ("text" in row) ; math.isnan({F})
    """,
    "T": """
        row["text"] ; row["other"] ; row.get("text") ; "a" ; "" ; options.prefix ;;
        ({T} + {T}) ; {T}.lower() ; {T}.upper() ; {T}.strip() ; {T}.lstrip("a é") ; {T}.rstrip() ; {T}.title() ;
        {T}.replace("a", "é") ; {T}.replace("", "-") ; {T}[:3] ; {T}[1:-1] ; {T}[-2:] ; {T}[-3:2] ; {T}[5:2] ;
        {T}[::-1] ; {T}[:{I}] ; {T}[0] ; str({I}) ; str({F}) ; str({B}) ; str({T}) ; str({L}) ; " ".join({W}) ;
        "-".join([{T}, {T}]) ; "".join(c for c in {T} if c != "a") ; {W}[0] ; ({T} or "none") ; ({T} if {B} else {T}) ;
        f"{{row['other']}}|{{row['share']}}|{{row['flag']}}{{row['small']}}" ;
        f"{{row['share']:.2f}}{{row['text']!r}}" ;
        TEMPLATE.format({I}, name={T}) ; "{{}}:{{}}".format({T}, {B}) ; "{{text}}".format(**row) ;
        "{{other}}!".format_map(row) ; ("%s/%d" % ({T}, {I})) ; re.sub({P}, "_", {T}) ; re.sub({P}, "", {T}, 1) ;
        re.compile({P}).sub(r"<\\g<0>>", {T}) ; NAMES[{I}] ; exclaim({T}) ; row["chat"][0]["content"] ;
        json.dumps({C}) ; "".join(m["role"] + ":" + m["content"] for m in {C})
    """,
    "L": """
        row["ids"] ; [1, 2] ; MANY ;;
        [{I}, {I}] ; {L}[:2] ; {L}[{I}:] ; {L}[{I}:{I}] ; ({L} + {L}) ; ([0] * (len({T}) - 2)) ; ({L} * 2) ; list({L}) ;
        {L}.copy() ; [n + {I} for n in {L}] ; [n for n in {L} if n != 7] ; [-100 if n == 7 else n for n in {L}] ;
        [len(w) for w in {W}] ; [a * b for a, b in zip({L}, {L})] ; [i + n for i, n in enumerate({L}, 1)] ;
        list(range(len({T}))) ; list(range(len({T}), 1, -2)) ; [m for n in {L} for m in [n, 1] if m] ;
        [*{L}, {I}] ;
        list(chain(*[{L}[i : i + 2] for i in range(0, len({L}), 2)])) ; list(chain({L}, {L})) ; ({L} if {B} else []) ;
        list({T}.encode()[:4]) ; sum([[n, n] for n in {L}], []) ; ({L} or [9])
    """,
    "W": """
        NAMES ; row["text"].split() ;;
        {T}.split() ; {T}.split(",") ; {T}.split(" ", 1) ; {T}.splitlines() ; re.findall({P}, {T}) ; list({T}) ;
        [w.lower() for w in {W} if len(w) > 1] ; {W}[1:] ; [m["role"] for m in {C}] ; [{T}, {T}]
    """,
    "C": """
        row["chat"] ;;
        ([SYSTEM] + {C}) ; [turn("user", {T}), {{"role": "bot", "content": {T}}}] ; {C}[-1:] ;
        [m for m in {C} if m["role"] != "bot"] ; [{{**m, "content": m["content"].strip()}} for m in {C}]
    """,
}

MAPS = [
    'return {{"out": {X}}}',
    'return {{"out": {X}, "more": {X}, "input_ids": {L}}}',
    'return {{"text": {T}, "small": {I}, "share": {F}, "ids": {L}, "flag": {B}}}',
    'return {{**row, "out": ({X},), "pair": {{"a": {X}, "b": {X}}}}}',
    'row["out"] = {X}\nrow["text"] = row.pop("other")\ndel row["big"]\nreturn row',
    'if {B}:\n    return {{"out": {T}}}\nelif {B}:\n    row["out"] = {T}\n    return row\nreturn {{"out": None}}',
    'if {B}:\n    return {{"out": {X}}}\nreturn {{"out": {X}}}',
    'out = same = []\nif {B}:\n    out.append({I})\nout += {L}\nsame.append(1)\nreturn {{"out": out}}',
    'a = [1]\nb = a if {B} else [2]\na.append({I})\nreturn {{"out": b}}',
    'row["ids"].append({I})\nreturn {{"out": {L}}}',
    'out, n, s = [], 0, ""\nfor w in {W}:\n    if not w:\n        continue\n    w = w + {T}\n    out.append(w)\n'
    '    n += len(w)\n    s += w\nreturn {{"out": out, "n": n, "s": s}}',
    'out = {{"a": [], "b": []}}\nfor n in {L}:\n    for m in {L}:\n        out["a"].append(n - m)\n'
    '    out["b"].extend({W})\nreturn out',
    'last = 0\nout = []\nfor n in {L}:\n    out.append(last)\n    last = n\nreturn {{"out": out, "last": last}}',
    'for name in ["text", "other"]:\n    row[name] = row[name].strip() + {T}\nreturn row',
    "try:\n    out = {I}\nexcept Exception:\n    out = -1\nassert {B} or {B}\nreturn dict(out=out)",
    'a, b = {W}\nif {B}:\n    raise ValueError(a)\nreturn row | {{"out": b}}',
]
FILTERS = [
    "return {X}",
    "for w in NAMES:\n    if w in {T}:\n        return False\nif {B}:\n    return None\nreturn {X}",
]


def expand(rng, template, depth):
    def part(match):
        if match[0] in ("{{", "}}"):
            return match[0][0]
        if match[1] == "P":
            return repr(rng.choice(PATTERNS))
        leaves, others = GRAMMAR[rng.choice(list(GRAMMAR)) if match[1] == "X" else match[1]].split(";;")
        choice = rng.choice((others if rng.random() < depth / 2 else leaves).strip().split(" ;"))
        return expand(rng, choice.strip(), depth - 1)

    return re.sub(r"\{\{|\}\}|\{([A-Z])\}", part, template)


def source_of(body):
    return "def step(row):\n" + "".join(f"    {line}\n" for line in body.splitlines())


def random_table(rng, count=60):
    """Early values are the tame ones, and come more often."""
    columns = {
        name: pa.array([values[int(rng.random() ** 1.5 * len(values))] for _ in range(count)], kind)
        for name, (kind, values) in COLUMNS.items()
    }
    return pa.table(columns)


def raises(function, row):
    try:
        function(row)
    except Exception:
        return True
    return False


def without_failures(table, function):
    return table.filter(pa.array([not raises(function, row) for row in table.to_pylist()]))


def outcome(run):
    try:
        result = run()
        return repr(list(result)), isinstance(result, Dataset) and repr(result.features)
    except Exception as error:
        return type(error), str(error)


@pytest.fixture
def compiled(monkeypatch):
    """Whether each attempt of the compiler gave a result. It is tried however small the input."""
    attempts, attempt = [], Compiler.attempt

    def recorded(*args):
        result = attempt(*args)
        attempts.append(result is not None)
        return result

    monkeypatch.setattr(Compiler, "attempt", recorded)
    monkeypatch.setattr(start, "_LEAST_ROWS_TO_COMPILE", 0)
    monkeypatch.setattr(choosing, "_ROWS_BEFORE_COMPILING", 0)
    monkeypatch.setattr(choosing, "_LEAST_ROWS_TO_COMPILE", 0)
    return attempts


@pytest.fixture
def agree(setting, compiled):
    def check(run, source=""):
        setting(compile=False, caching=False)
        expected = outcome(run)
        setting(compile=True)
        compiled.clear()
        assert outcome(run) == expected, source
        return any(compiled)

    return check


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("verb", ["map", "filter"])
def test_random_functions_give_what_python_gives(seed, verb, agree):
    rng, were_compiled = random.Random(f"{verb} {seed}"), []
    for _ in range(COUNT):
        source = source_of(expand(rng, rng.choice(MAPS if verb == "map" else FILTERS), rng.randint(1, 3)))
        step, table = define(CAPTURED + source)["step"], random_table(rng)
        if rng.random() < 0.85:
            table = without_failures(table, step)
        options = {"remove_columns": ["big", "text"]} if verb == "map" and rng.random() < 0.3 else {}
        were_compiled.append(agree(partial(getattr(Dataset(table), verb), step, lazy=False, **options), source))
    assert sum(were_compiled) > COUNT * 0.4


@pytest.mark.parametrize("seed", range(2))
def test_random_batched_functions_give_what_python_gives(seed, agree):
    rng, were_compiled = random.Random(seed), []
    members = ", ".join(f'"{name}": batch["{name}"][i]' for name in COLUMNS)
    rows = f'[{{{members}}} for i in range(len(batch["big"]))]'
    for _ in range(COUNT):
        verb, shape = rng.choice([("map", '{"out": %s}'), ("map", '{**batch, "text": %s}'), ("filter", "%s")])
        source = source_of(expand(rng, "return {X}", rng.randint(1, 3)))
        source += f"batched = lambda batch: {shape % f'[step(row) for row in {rows}]'}\n"
        module, table = define(CAPTURED + source), random_table(rng)
        table = without_failures(table, module["step"])
        table = table.drop_null() if rng.random() < 0.7 else table
        run = partial(getattr(Dataset(table), verb), module["batched"], batched=True, batch_size=7)
        were_compiled.append(agree(run, source))
    assert sum(were_compiled) > COUNT * 0.2


@pytest.mark.parametrize("seed", range(2))
def test_random_functions_on_streams_give_what_python_gives(seed, agree):
    rng, were_compiled = random.Random(seed), []
    for _ in range(COUNT):
        verb = rng.choice(["map", "filter"])
        source = source_of(expand(rng, rng.choice(MAPS if verb == "map" else FILTERS), rng.randint(1, 2)))
        step = define(CAPTURED + source)["step"]
        stream = Dataset(without_failures(random_table(rng), step)).to_iterable_dataset()
        if rng.random() < 0.3:  # The rows are then Python's own objects.
            stream = stream.map(lambda batch: {"big": batch["big"]}, batched=True)
        options = {"remove_columns": ["big", "text"]} if verb == "map" and rng.random() < 0.3 else {}
        were_compiled.append(agree(partial(getattr(stream, verb), step, **options), source))
    assert sum(were_compiled) > COUNT * 0.2


LABEL = ClassLabel(names=["no", "yes"])


def grouped(examples):
    joined = {key: list(chain(*examples[key])) for key in examples}
    length = len(joined["input_ids"]) // 4 * 4
    blocks = {key: [ids[i : i + 4] for i in range(0, length, 4)] for key, ids in joined.items()}
    blocks["labels"] = blocks["input_ids"].copy()
    return blocks


def sentences(batch):
    texts, labels = [], []
    for text, label in zip(batch["text"], batch["label"], strict=True):
        for sentence in text.split("."):
            if sentence:
                texts.append(sentence.strip())
                labels.append(label)
    return {"text": texts, "label": labels}


CALLS = {
    "blocks": lambda ds: ds.select_columns("input_ids").map(grouped, batched=True, batch_size=5),
    "more rows": lambda ds: ds.map(sentences, batched=True, batch_size=4, remove_columns=ds.column_names),
    "indices": lambda ds: ds.map(lambda row, n, rank: {"id": f"{rank}-{n}"}, with_indices=True, with_rank=True),
    "batch indices": lambda ds: ds.filter(lambda _, ns: [n % 2 for n in ns], with_indices=True, batched=True),
    "input columns": lambda ds: ds.map(lambda a, b: {"both": a * b}, input_columns=["text", "label"]),
    "keywords": lambda ds: ds.map(lambda row, by: {"label": row["label"] * by}, fn_kwargs={"by": 0}),
    "names": lambda ds: ds.map(lambda row: {"name": LABEL.int2str(row["label"]), "label": "yes"}),
    "declared": lambda ds: ds.map(
        lambda row: {"size": len(row["text"])}, remove_columns=ds.column_names, features=Features(size=Value("int8"))
    ),
    "wider": lambda ds: ds.map(lambda row: {"input_ids": [n << 0 for n in row["input_ids"]]}).map(
        lambda row: {"input_ids": [n * 2**31 for n in row["input_ids"]]}
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_each_way_of_calling_is_compiled(name, agree):
    columns = {"text": ["One. Two.", "", "é."] * 6, "label": [0, 1] * 9, "input_ids": [[1, 2, 3], [], [4]] * 6}
    assert agree(partial(CALLS[name], Dataset.from_dict(columns).cast_column("label", LABEL)))


def test_only_the_rows_that_fail_a_guard_go_to_python(compiled):
    ds = Dataset.from_dict({"n": [*range(99), 2**62]}).map(lambda row: {"half": row["n"] * 4 // 8})
    assert (list(ds["half"]), compiled) == ([n // 2 for n in ds["n"]], [True])


def test_an_error_names_its_row_and_the_rows_before_it_are_there():
    ds = Dataset.from_dict({"n": range(9000)}).map(lambda row: {"share": 1 // (row["n"] - 8500)})
    assert "compiled" in ds.explain() and ds[7999]["share"] == -1
    with pytest.raises(ZeroDivisionError) as raised:
        ds[:]
    assert "on row 8500" in raised.value.__notes__[0]


def test_explain_says_what_keeps_a_function_from_being_compiled(setting):
    ds = Dataset.from_dict({"text": ["b a"] * 3000})
    assert "not compiled: sorted of list" in ds.map(lambda row: {"words": sorted(row["text"].split())}).explain()
    setting(compile=False)
    assert "settings.compile is off" in ds.filter(lambda row: row["text"]).explain()


def test_a_text_is_not_copied_for_each_of_its_many_words(compiled):
    ds = Dataset.from_dict({"text": ["word " * 20_000] * 2})
    counted = ds.map(lambda row: {"n": sum(word in row["text"] for word in row["text"].split())})
    assert (list(counted["n"]), compiled) == ([20_000] * 2, [False])


@pytest.mark.parametrize("verb", ["map", "filter"])
def test_a_stream_sees_a_change_to_what_its_function_captures_at_the_next_row(verb, agree):
    def run():
        limits, seen = {"step": 2}, []
        stream = Dataset.from_dict({"n": range(3000)}).to_iterable_dataset()
        step = {"map": lambda row: {"m": row["n"] % limits["step"]}, "filter": lambda row: row["n"] % limits["step"]}
        for row in getattr(stream, verb)(step[verb]):
            seen.append(row)
            limits["step"] = 2 if len(seen) < 700 else 7
        return seen

    assert agree(run)


def test_a_compiled_filter_imports_no_other_engine_and_not_pandas(tmp_path):
    Dataset.from_dict({"text": ["a", None, "bb"] * 1000, "n": range(3000)}).to_parquet(tmp_path / "rows.parquet")
    script = """
        import sys, lazyset
        ds = lazyset.load_dataset("parquet", data_files="rows.parquet", split="train")
        kept = ds.filter(lambda row: row["text"] != "a" and 0.5 < row["n"] < 9)
        print(len(kept), "compiled" in kept.explain(), {"pandas", "polars", "duckdb"} & set(sys.modules))
    """
    assert run_script(tmp_path, script).stdout == "6 True set()\n"


def twice(row):
    made = [row["n"]]
    return {"ids": made, "labels": made}


@pytest.mark.parametrize(
    ("function", "options"),
    [
        (lambda row: {"labels": row["ids"]}, {}),
        (lambda row: {"labels": row["ids"] if row["n"] > 1000 else [1]}, {}),
        (lambda row: {"labels": row["ids"][:]}, {}),
        (twice, {}),
        (lambda batch: {"labels": batch["ids"].copy()}, {"batched": True, "batch_size": 300}),
    ],
)
def test_a_list_in_two_columns_of_a_stream_stays_one_list(function, options):
    ds = Dataset.from_dict({"n": range(3000), "ids": [[1, 2]] * 3000})
    shared = [row["labels"] is row["ids"] for row in ds.to_iterable_dataset().map(function, **options)]
    if options:
        assert all(shared)
    else:
        assert shared == [(result := row | function(row))["labels"] is result["ids"] for row in ds]
