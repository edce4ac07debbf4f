"""Which functions are proved, what stands in the way of the others, and that a proved one's copy gives the same."""

import pytest
from helpers import define, png_bytes, run_script, small_tokenizer, verdict

from lazyset import ClassLabel, Dataset, Image, Video
from lazyset.physical.results import is_pending

SETTING = """
import argparse, collections, copy, dataclasses, enum, functools, hashlib, io, itertools, json, math, operator, os
import random, re, string, textwrap, time, typing, unicodedata
from collections import Counter, defaultdict
from itertools import chain
from pathlib import Path
import numpy as np
import PIL.Image

WORD, PROMPT, LIMIT = re.compile(r"\\w+"), "Say {text}", 3
STOP, IDS, PAIRS = {"a", "the"}, {"row": 1}, [("o", "0"), ("w", "v")]
SYSTEM, SEEN, NESTED = {"role": "system"}, [], {"lists": [[1]]}
MEAN, COUNTS = np.array([1.0, 2.0]), defaultdict(int)
TABLE = {str(n): {"a": [n, "x"]} for n in range(99)}
FIRST = TABLE["0"]
CONFIG = {"size": 2, "folder": Path("out")}
args = argparse.Namespace(column="text", size=2, started=time)
clock, find = time.time, WORD.findall

class Mode(enum.Enum):
    SHORT = "short"

class Rule(typing.NamedTuple):
    old: str
    new: str

@dataclasses.dataclass
class Settings:
    size: int = 2
    mode: Mode = Mode.SHORT
    calls: int = 0

    @property
    def twice(self):
        return 2 * self.size

    @property
    def counted(self):
        self.calls += 1
        return self.calls

    def cut(self, text):
        return text[: self.size]

    def __str__(self):
        return str(time.time())

class Cutter:
    def __init__(self):
        self.settings = Settings()

    def __call__(self, text):
        return self.settings.cut(text)

settings, cutter, RULES = Settings(), Cutter(), [Rule("r", "R")]

def clean(text, mark="-"):
    return mark.join(text.split())

def depth(value):
    return 1 + max(map(depth, value), default=0) if isinstance(value, list) else 0

def pairs(items):
    for at in range(len(items) - 1):
        yield items[at : at + 2]

def add_to(items, item):
    items.append(item)
    return items

def remember(item, items=[]):
    return len(add_to(items, item))

def logged(function):
    @functools.wraps(function)
    def wrapper(*args, **kwargs):
        return function(*args, **kwargs)
    return wrapper

STEPS, HANDLERS = [str.strip, clean], {"row": clean, "other": str.upper}
wrapped, dashed, cached = logged(clean), functools.partial(clean, mark="--"), functools.cache(clean)
"""

PROVED = """
text.strip().lower().replace("o", "0").split()[::-1]
f"{text!r:>12}|{n * 1.5:.2f}" + "%s" % n + PROMPT.format(**row)
[word for word in WORD.findall(text) if word not in STOP]
re.sub(r"\\d", lambda match: match.group(0) * 2, text, flags=re.I) + "".join(find(text))
any(word in text for word in STOP) and sum(1 for word in STOP if word in text)
sorted(set(text.split()) - STOP | {word.upper() for word in STOP})
len(set(text) & set(string.digits)) / max(len(text), 1)
[count for _, count in Counter(zip(text, text[1:])).most_common(2)]
json.loads(json.dumps({"a": [n]}, sort_keys=True))["a"]
unicodedata.normalize("NFKC", text).translate(str.maketrans("", "", string.punctuation))
hashlib.sha256(text.encode()).hexdigest() + os.path.basename(text) + textwrap.shorten(text, 9)
math.floor(math.log(n + 1) * math.pi) + IDS.get(text[:3], -1)
list(chain.from_iterable(pairs(ids))) + list(itertools.islice(itertools.accumulate(ids), LIMIT))
[SYSTEM, {"role": text}]
TABLE[str(n)]["a"][0] + len(FIRST["a"])
add_to(list(ids), depth([ids, []]))
add_to(copy.deepcopy(NESTED)["lists"][0], n)
functools.reduce(lambda done, pair: done.replace(*pair), PAIRS, text)
sorted(PAIRS, key=operator.itemgetter(1))[0][0] + max(text.split(), key=len)
((np.array(ids[:2], dtype=np.float32) - MEAN) / np.maximum(MEAN, 1)).sum().item()
row[args.column][: args.size] + text[: CONFIG["size"]]
settings.cut(text) * settings.twice + cutter(text) + Settings.mode.value
settings.mode == Mode.SHORT and [text.replace(rule.old, rule.new) for rule in RULES]
wrapped(text) + dashed(text) + HANDLERS[text[:3]](text) + "".join(step(text) for step in STEPS)
(size := len(text)) > 2 and size
type(n) is int and isinstance(ids, (list, set))
PIL.Image.open(io.BytesIO(row["png"])).convert("L").size
label.int2str(n % 2) + label.names[0]
tokenizer(text, truncation=True, max_length=args.size)["input_ids"] + [tokenizer.eos_token_id, len(tokenizer)]
tokenizer.apply_chat_template([SYSTEM | {"content": text}], tokenize=False)
""".strip().splitlines()

OPAQUE = {
    "time.time()": "time.time, line 1",
    "clock()": "clock (time.time)",
    "args.started.time()": "time.time",
    "hash(text)": "hash",
    "id(row)": "id",
    "n == 99 and print(n)": "print",
    "random.random()": "random.random",
    "np.random.rand()": "np.random",
    "os.getenv('HOME')": "os.getenv",
    "os.path.abspath(text)": "os.path.abspath",
    "open(text).read()": "open",
    "Path(text).name": "Path",
    "CONFIG['folder'].replace(text)": "replace",
    "PIL.Image.open(text)": "it may read a file",
    "list(map(PIL.Image.open, [text]))": "it may read a file",
    "list(map(*[PIL.Image.open, [text]]))": "map",
    "PIL.Image.new('L', (1, 1)).save(text)": "save",
    "list(STOP)": "the order of a set",
    "' '.join(set(text))": "the order of a set",
    "f'{set(text)}'": "the order of a set",
    "set(text).pop()": "the order of a set",
    "max(STOP, key=len)": "the order of a set",
    "list(row.keys() & IDS.keys())": "the order of a set",
    "[word for group in map(set, [text]) for word in group]": "the order of a set",
    "any(ids.append(word) for word in STOP) or ids": "the order of a set",
    "sum(len(word) / 7 for word in STOP)": "the order of a set",
    "set(text)": "the order of a set",
    "type({1})(text)": "type",
    "SEEN.append(n)": "SEEN.append (it changes captured data)",
    "add_to(SEEN, n)": "items.append (it changes captured data)",
    "remember(n)": "it changes captured data",
    "list(map(SEEN.append, ids))": "it changes captured data",
    "NESTED.copy()['lists'].append(n)": "it changes captured data",
    "[own.append(n) for own in NESTED['lists']]": "it changes captured data",
    "add_to([], SEEN)[0].append(n)": "it changes captured data",
    "(ids or SEEN).append(n)": "it changes captured data",
    "max(ids, SEEN, key=len).append(n)": "it changes captured data",
    "list.append(SEEN, n)": "list.append",
    "MEAN[:1].fill(n)": "it changes captured data",
    "np.asarray(MEAN).sort()": "it changes captured data",
    "np.float64(MEAN).fill(n)": "it changes captured data",
    "np.histogram(ids, MEAN)[1].fill(n)": "it changes captured data",
    "WORD.match(text).groups(SEEN)[0].append(n)": "it changes captured data",
    "TABLE[str(n)]['a'].append(n)": "it changes captured data",
    "np.add(1, 1, MEAN)": "it may write to a captured array",
    "np.cumsum(ids, out=MEAN)": "it may write to a captured array",
    "COUNTS[text]": "a defaultdict",
    "settings.counted": "self.calls += 1",
    "str(settings)": "a Settings",
    "Settings().size": "Settings",
    "getattr(settings, text)": "getattr",
    "row.__class__": "row.__class__",
    "ids is SEEN": "ids is SEEN",
    "cached(text)": "cached",
    "not_defined_yet(text)": "not defined yet",
    "tokenizer.add_tokens([text])": "tokenizer.add_tokens",
    "tokenizer.apply_chat_template([], chat_template=text)": "another template",
}

STATEMENTS = {
    "loops": (
        """
        import unicodedata as data
        from collections import defaultdict
        groups, total = defaultdict(list), 0
        for place, word in enumerate(text.split()):
            groups[data.category(word[0])].append(place)
            total += LIMIT
        while total > 4:
            total, _ = divmod(total, 2)
        try:
            first, *others = ids
            int(text)
        except (ValueError, TypeError) as error:
            total += len(str(error))
        def scaled(value: int, by=LIMIT) -> int:
            return value * by
        match ids:
            case [head, *_] if head >= 0:
                total += scaled(head)
        return {"out": total + len(groups)}
        """,
        None,
    ),
    "a global": ("global LIMIT\nLIMIT += 1", "global LIMIT"),
    "an alias that grows": ("kept = SEEN\nkept += ids", "it changes captured data"),
    "an alias in a later round": ("a = []\nfor _ in ids:\n a.append(1)\n a = SEEN", "it changes captured data"),
    "an item": ("IDS[text] = n", "it changes captured data"),
    "an attribute": ("settings.size = n", "settings.size = n"),
    "a set in the row": ("row['out'] = set(text)", "the order of a set"),
    "a list that takes in a set": ("ids += STOP", "the order of a set"),
    "a with block": ("with np.errstate():\n pass", "with np.errstate"),
    "an import": ("import socket", "import socket"),
}


@pytest.fixture(scope="module")
def tokenizer():
    return small_tokenizer()


def rows():
    return Dataset.from_list([{"n": n, "text": f"row {n}", "ids": [n, 1, 2], "png": png_bytes()} for n in range(6)])


def function_of(source, tokenizer):
    scope = define(source, tokenizer=tokenizer, label=ClassLabel(names=["no", "yes"]))
    scope.update(define(SETTING))
    return scope["step"]


def of_expression(expression, tokenizer):
    source = f"step = lambda row: (lambda n, text, ids: {{'out': {expression}}})(row['n'], row['text'], row['ids'])"
    return function_of(source, tokenizer)


def assert_deferred_with_the_same_result(function):
    mapped = rows().map(function, writer_batch_size=1)
    assert (verdict(mapped), is_pending(mapped._plan)) == ("proved", True)
    assert mapped[:] == rows().map(function, lazy=False, cache=False)[:]


@pytest.mark.parametrize("expression", PROVED)
def test_ordinary_preprocessing_is_proved(expression, tokenizer):
    assert_deferred_with_the_same_result(of_expression(expression, tokenizer))


@pytest.mark.parametrize("expression", OPAQUE)
def test_explain_names_what_is_in_the_way(expression, tokenizer):
    said = verdict(rows().to_iterable_dataset().map(of_expression(expression, tokenizer)))
    assert said.startswith("opaque: ") and OPAQUE[expression] in said


@pytest.mark.parametrize("name", STATEMENTS)
def test_statements(name, tokenizer):
    import textwrap

    body, obstacle = STATEMENTS[name]
    opening = "def step(row):\n n, text, ids = row['n'], row['text'], row['ids']\n"
    function = function_of(opening + textwrap.indent(textwrap.dedent(body), " "), tokenizer)
    if obstacle is None:
        assert_deferred_with_the_same_result(function)
    else:
        assert obstacle in verdict(rows().to_iterable_dataset().map(function))


def test_a_name_counts_by_its_object(monkeypatch):
    source = "import re\nstep = lambda row: {'out': len(re.escape(row['text']))}"
    assert verdict(rows().map(define(source)["step"])) == "proved"
    assert "len (print)" in verdict(rows().to_iterable_dataset().map(define(source, len=print)["step"]))
    monkeypatch.setattr("re.escape", lambda text: print(end="") or text)
    assert "print" in verdict(rows().map(define(source)["step"]))


def test_the_source_must_compile_to_the_code():
    harmless = define("step = lambda row: {'out': 1}")["step"]
    loud = define("step = lambda row: {'out': print(end='')}")["step"]
    loud.__code__ = loud.__code__.replace(co_filename=harmless.__code__.co_filename)
    assert "no source for <lambda>" in verdict(rows().map(loud))
    assert "no source" in verdict(rows().map(eval("lambda row: {'out': 1}")))


def test_each_lambda_of_a_line_gets_its_own_verdict():
    steps = define("steps = [lambda row: {'a': 1}, lambda row: {'a': id(1)}, lambda row: {'a': 1.0}]")["steps"]
    assert [verdict(rows().map(step)) for step in steps] == ["proved", "opaque: id, line 1", "proved"]


def test_cells_of_a_notebook_are_proved(tmp_path):
    source = """
        from IPython.core.interactiveshell import InteractiveShell
        shell = InteractiveShell.instance()
        for cell in [
            "import lazyset\\nds = lazyset.Dataset.from_dict({'a': ['x']})",
            "import re\\nfirst = ds.map(lambda row: {'b': re.escape(row['a'])})",
            "%%time\\nimport json\\ndef step(row):\\n    return {'b': json.dumps(row['a'])}\\nsecond = ds.map(step)",
            "%time third = ds.filter(lambda row: row['a'] != 'y')",
        ]:
            shell.run_cell(cell, store_history=True).raise_error()
        assert all("proved" in shell.user_ns[name].explain() for name in ("first", "second", "third"))
    """
    assert run_script(tmp_path, "import os; os.environ['IPYTHONDIR'] = '.'\nif True:" + source).returncode == 0


def test_the_proof_covers_what_the_function_is_given():
    def size(row):
        return {"size": len(row["png"])}

    stream, noisy = rows().to_iterable_dataset(), lambda batch: {"png": [str(id(batch))]}
    assert verdict(rows().with_format("numpy").map(size)) == "proved"
    assert verdict(stream.with_format("pandas").map(size)) == "opaque: the pandas format"
    assert verdict(rows().with_transform(lambda batch: batch).map(size)) == "proved"
    assert verdict(rows().with_transform(noisy).map(size)).startswith("opaque: id")
    assert verdict(stream.cast_column("png", Image()).map(size)) == "proved"
    assert verdict(stream.cast_column("png", Video()).map(size)) == "opaque: the Video decoder of column 'png'"


def test_a_tokenizer_that_may_give_something_else_each_time_is_opaque():
    def said(tokenizer):
        stream = rows().to_iterable_dataset()
        return verdict(stream.map(lambda row: tokenizer.apply_chat_template([{"content": row["text"]}])))

    dated, patched, own = small_tokenizer(), small_tokenizer(), small_tokenizer()
    dated.chat_template = "{{ strftime_now('%Y') }}"
    patched.encode = print
    own.__class__ = type("Own", (type(own),), {})
    assert said(small_tokenizer()) == "proved"
    assert "dropout" in said(small_tokenizer(dropout=0.5))
    assert ("strftime_now" in said(dated), "replaced" in said(patched), "of its own" in said(own)) == (True,) * 3


COLUMNS = {
    "return {'a': 1} if row['n'] else {'a': 2}": True,
    "row['a'] = 1\n return row": True,
    "out = tokenizer(row['text'])\n out['labels'] = out['input_ids'].copy()\n return out": True,
    "return {key: [value] for key, value in row.items()}": True,
    "for key in ('a', 'b'):\n  row[key] = 1\n return row": True,
    "return dict(a=1) | {args.column: 'x'}": True,
    "return {'a': 1, 'b': 2} if row['n'] == 5 else {'a': 1}": False,
    "if row['n'] == 5:\n  row['b'] = 1\n return {'a': 1}": False,
    "out = {'a': 1}\n if row['n'] == 5:\n  out.update(b=1)\n return out": False,
    "if row['n'] < 5:\n  row.pop('text')\n return {'a': 1}": False,
    "return json.loads('{\"b\": 1}' if row['n'] == 5 else '{\"a\": 1}')": False,
    "return {'a' + 'b' * (row['n'] == 5): 1}": False,
    "return {'a': 1 if row['n'] == 5 else None}": False,
}


@pytest.mark.parametrize("body", COLUMNS)
def test_a_map_is_deferred_only_if_its_first_rows_show_all_its_columns(body, tokenizer):
    function = function_of(f"def step(row):\n {body}", tokenizer)
    mapped = rows().map(function, writer_batch_size=1)
    assert (verdict(mapped), is_pending(mapped._plan)) == ("proved", COLUMNS[body])
    assert mapped[:] == rows().map(function, cache=False)[:]
