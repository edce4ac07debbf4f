"""Different rows never share an identity, and the same ones have the same in any process."""

import os
import pickle
import subprocess
import sys
from collections import OrderedDict
from itertools import combinations

import numpy as np
import polars as pl
import pyarrow as pa
import pytest
from helpers import define, load, plain, png_bytes, small_tokenizer
from hypothesis import given
from hypothesis import strategies as st

import lazyset
from lazyset import Dataset
from lazyset.plan.identity import NoIdentity, batch_identity, group_identities, identity_of

# Few distinct leaves, so that two draws often differ in only one way.
LEAVES = {
    pa.int8(): st.integers(0, 1),
    pa.float64(): st.sampled_from([0.0, -0.0, float("nan")]),
    pa.bool_(): st.booleans(),
    pa.large_string(): st.sampled_from(["", "a", "aa", "\0"]),
    pa.binary(): st.sampled_from([b"", b"\1"]),
    pa.binary(1): st.sampled_from([b"\0", b"\1"]),
    pa.decimal128(3): st.integers(0, 1),
    pa.timestamp("ns"): st.integers(0, 1),
    pa.null(): st.none(),
}


def nested(inner):
    def lists(kind, values):
        return pa.large_list(kind), st.lists(values, max_size=2)

    def pairs(kind, values):
        return pa.list_(kind, 2), st.lists(values, min_size=2, max_size=2)

    def structs(kind, values):
        return pa.struct({"a": kind, "b": kind}), st.fixed_dictionaries({"a": values, "b": values})

    def maps(kind, values):
        return pa.map_(pa.string(), kind), st.lists(st.tuples(st.just("k"), values), max_size=2)

    return st.builds(
        lambda make, own: make(own[0], own[1] | st.none()), st.sampled_from([lists, pairs, structs, maps]), inner
    )


@given(st.recursive(st.sampled_from(list(LEAVES.items())), nested, max_leaves=3), st.data())
def test_arrow_values_are_the_same_exactly_if_their_identities_are(typed, data):
    kind, values = typed
    columns = data.draw(st.lists(st.lists(values | st.none(), min_size=1, max_size=3), min_size=2, max_size=6))
    whole = pa.array([value for column in columns for value in column], kind)
    bounds = np.cumsum([0, *map(len, columns)])
    groups = group_identities([whole], bounds, "")
    for number, column in enumerate(columns):
        alone, sliced = pa.array(column, kind), whole[bounds[number] : bounds[number + 1]]
        assert batch_identity([alone], "") == batch_identity([pa.chunked_array([sliced[:1], sliced[1:]])], "")
        assert group_identities([alone], np.array([0, len(column)]), "")[0] == groups[number]
    for (left, ours), (right, theirs) in combinations(zip(columns, groups, strict=True), 2):
        batches = [batch_identity([pa.array(column, kind)], "") for column in (left, right)]
        assert (repr(left) == repr(right)) == (ours == theirs) == (batches[0] == batches[1])


VALUES = st.recursive(
    st.sampled_from([0, 1, 1.0, True, None, "", "1", b"1", -0.0, 0.0, np.int8(1), range(1), 2**70]),
    lambda inner: st.one_of(
        st.lists(inner, max_size=2),
        st.lists(inner, max_size=2).map(tuple),
        st.dictionaries(st.sampled_from(["a", 1]), inner, max_size=2),
        st.dictionaries(st.sampled_from(["a", 1]), inner, max_size=2).map(OrderedDict),
        st.frozensets(st.sampled_from([0, "a", (0,)])),
    ),
    max_leaves=4,
)


@given(st.lists(VALUES, min_size=2, max_size=8))
def test_python_values_that_differ_have_different_identities(values):
    for left, right in combinations(values, 2):
        assert identity_of(left) != identity_of(right) or repr(left) == repr(right) or "frozenset" in repr(left)
        assert identity_of(left) != identity_of(right) or left == right


ENDS = [*range(10), *range(50, 60)]
STEPS = [
    *(f"ds.filter(pl.col('id').is_in({sorted([*ENDS, n])}))" for n in (20, 30)),
    *(f"ds.with_columns(x=(pl.col('id') / 7).round({digits}))" for digits in (1, 2)),
    *(f"ds.filter('id % {n} = 0')" for n in (2, 3)),
    *(f"ds.shuffle(seed={n})" for n in (0, 1)),
    *(f"ds.map(lambda row: {{'x': {value}}})" for value in ("1", "1.0", "True", "row['id'] * SCALE[0]")),
    "ds.filter('random() < 0.9')",
    "ds.filter('id in (select id from self using sample 90 percent (bernoulli))')",
    "ds.sql('select * from self order by random()')",
    "ds.filter(pl.col('id').shuffle() > 3)",
    "ds.map(lambda row: {'x': random.random()})",
    "ds.filter(lambda row: row['id'] != int(os.environ['SKIPPED']))",
    "ds.map(lambda row: {'x': SCALE[0]}, cache='named', load_from_cache_file=False)",
    "ds.group_by('id').agg(x='sum(random())')",
    "ds.add_column('y', [SCALE[0]] * len(ds)) if 'y' not in ds.column_names else ds",
    "ds.skip(1)",
    "ds.sort('id', reverse=True)",
    "ds.cast_column('id', lazyset.Value('int32'))",
]


def test_datasets_with_different_rows_never_share_a_fingerprint(parquet, monkeypatch):
    random, seen = np.random.default_rng(0), {}
    chains = [[step] for step in STEPS * 2] + [list(random.choice(STEPS, 2)) for _ in range(60)] * 2
    for number, chain in enumerate(chains):
        if number % 40 == 0:  # The file is written anew, with the same size and time.
            os.utime(path := parquet({"id": np.roll(range(60), number)}, compression="none"), ns=(0, 0))
        monkeypatch.setenv("SKIPPED", str(number % 7))
        source = "import os, random\n" + "".join(f"ds = {step}\n" for step in chain)
        ds = define(source, ds=load("parquet", path), pl=pl, lazyset=lazyset, SCALE=[number % 3])["ds"]
        assert seen.setdefault(ds._fingerprint, plain(ds)) == plain(ds), chain
    assert 100 < len(seen) < len(chains)


SAME_ANYWHERE = """
import dataclasses, enum, re, sys, numpy as np, pandas as pd, polars as pl, pydantic, lazyset
from helpers import small_tokenizer
from lazyset.plan.identity import identity_of

class Record(pydantic.BaseModel):
    n: int = pydantic.Field(lt=10)

    @pydantic.field_validator("n")
    def positive(cls, n):
        return n

@dataclasses.dataclass
class Settings:
    words: set = dataclasses.field(default_factory=lambda: {"a", "b", ("c", "d")})
    mode: enum.Enum = enum.Enum("Mode", "a b").a

model, use_model = None, lambda: None
if sys.argv[1] == "torch":
    import torch

    torch.manual_seed(0)
    model, use_model = torch.nn.Linear(2, 2), lambda: model(torch.ones(2))
tokenizer = small_tokenizer()
captured = [Record, Settings(), re.compile("a"), model, pd.DataFrame({"a": ["x"]}), tokenizer]
function = lambda row: row in {"x", "y", "z"} and captured
ds = lazyset.Dataset.from_dict({"a": ["x"]}).filter(pl.col("a") != "").map(lambda row: {"b": id(1) > 0})
before = identity_of(function)
Record(n=1), tokenizer("row", truncation=True, max_length=1, padding=True), use_model()
assert identity_of(function) == before
print(before, ds._fingerprint, ds.map(lambda row: tokenizer(row["a"] if row["a"] in {"x", "y"} else ""))._fingerprint)
"""


@pytest.mark.parametrize("model", ["none", "torch"])
def test_identities_outlast_use_and_are_the_same_in_another_process(write, model):
    command = [sys.executable, write("job.py", SAME_ANYWHERE), model]
    tests = os.path.dirname(os.path.dirname(__file__))
    environments = (os.environ | {"PYTHONHASHSEED": seed, "PYTHONPATH": tests} for seed in "12")
    printed = [subprocess.run(command, env=own, stdout=subprocess.PIPE, check=True).stdout for own in environments]
    assert printed[0] == printed[1]


EDITS = {
    "cached method": "class K:\n @staticmethod\n @functools.cache\n def g(): return §\nf = lambda: K.g()",
    "default factory": "@dataclass\nclass K:\n k: list = field(default_factory=lambda: [§])\nf = lambda: K().k",
    "slots default": "@dataclass(slots=True)\nclass K:\n k: int = §\nf = lambda: K().k",
    "named tuple": "class K(typing.NamedTuple):\n k: int = §\nf = lambda: K().k",
    "enum property": "class K(enum.Enum):\n A = 0\n @property\n def k(self): return §\nf = lambda: K.A.k",
    "partial": "class K:\n g = functools.partial(max, §)\nf = lambda: K.g(0)",
    "private list": "class K:\n _fields_kept = [§]\nf = lambda: K._fields_kept",
    "docstring": "class K:\n 'prompt §'\nf = lambda: K.__doc__",
    "annotation": "class K:\n k: typing.Literal[§]\nf = lambda: typing.get_args(K.__annotations__['k'])",
    "set on the class": "@dataclass\nclass K:\n k: int = 0\nK.k = §\nf = lambda: K.k",
    "module passed on": "helper.K = [§]\ndef g(module): return module.K\nf = lambda: g(helper)",
    "name put together": "helper.K1 = §\nf = lambda: getattr(helper, 'K' + str(1))",
    "dict by a captured name": "helper.K = {'k': §}\nname = 'K'\nf = lambda: getattr(helper, name)['k']",
    "helper by a name": "def g(): return §\nhelper.h = lambda: g()\nname = 'h'\nf = lambda: vars(helper)[name]()",
    "member beside a lock": "import threading\nhelper.L, helper.K = threading.Lock(), §\nf = lambda: helper.K",
    "leaf of a table": "K = {str(n): {'a': [n, (§ * (n == 70),)]} for n in range(99)}\nf = lambda: K['70']['a'][1][0]",
    "middle of an array": "import numpy\nK = numpy.zeros(9999)\nK[5000] = §\nf = lambda: K.sum()",
    "name in a query": "import pandas\nK = §\nf = lambda: len(pandas.DataFrame({'a': [1]}).query('a == @K'))",
    "same repr": "class K:\n __repr__ = lambda self: 'K'\nk = K()\nk.n = §\nf = lambda: k.n",
}


@pytest.mark.parametrize("name", EDITS)
def test_an_edit_is_never_answered_from_the_cache(name, parquet, computed):
    def result(value):
        source = "import enum, functools, typing\nfrom dataclasses import *\n" + EDITS[name].replace("§", value)
        function = define(source, helper=type(os)("helper"))["f"]
        return load("parquet", path).map(lambda row: {"n": id(row) and function()})[0]

    path = parquet({"id": [0]})
    assert result("1") == result("1") != result("2")
    assert computed() == 2


@pytest.mark.parametrize(
    "source", ["import threading\nK = threading.Lock()", "K = iter(x for x in [])", "K = lambda: eval('1')"]
)
def test_what_cannot_be_compared_has_no_identity(source):
    with pytest.raises(NoIdentity, match=r"lock|generator|eval"):
        identity_of(define(f"{source}\nf = lambda: K")["f"])


def test_a_changed_tokenizer_is_another():
    changes = [lambda own: own.add_tokens(["new"]), lambda own: setattr(own, "padding_side", "left"), id]
    tokenizers = [small_tokenizer() for _ in changes]
    for change, tokenizer in zip(changes, tokenizers, strict=True):
        change(tokenizer)
    assert len(set(map(identity_of, tokenizers))) == len(changes)


def test_a_setting_that_a_tokenizers_pickle_lacks_counts():
    plain, other = (small_tokenizer().backend_tokenizer for _ in range(2))
    other.encode_special_tokens = True
    assert identity_of(plain) != identity_of(other)
    mapped = Dataset.from_dict({"n": range(3)}).map(lambda row: {"ids": other.encode("row").ids}, writer_batch_size=1)
    assert "encode_special_tokens" in mapped.explain()


def test_a_urls_query_counts(web):
    def answer(request):  # As a server does whose files all have one time.
        return request.send(200, f"a\n{request.path[-1]}\n".encode(), ETag='"same"')

    web.before = answer
    loaded = [load("csv", f"{web.url}/rows.csv?version={version}") for version in (1, 2)]
    assert [ds.map(lambda row: {"b": row["a"]})[0] for ds in loaded] == [{"a": 1, "b": 1}, {"a": 2, "b": 2}]


@pytest.mark.parametrize("options", [{}, {"cache": True}, {"num_proc": 1}], ids=str)
@pytest.mark.parametrize("kind", ["proved", "opaque"])
def test_a_picture_behind_a_path_counts_by_its_content(write, jsonl, kind, options):
    functions = {
        "proved": lambda row: {"width": row["pictures"][0].width},
        "opaque": lambda row: {"width": id(row) and row["pictures"][0].width},
    }
    listing = load("json", jsonl("rows.jsonl", [{"pictures": [write("a.png", b"")]}]))
    pictures = listing.cast_column("pictures", lazyset.List(lazyset.Image()))
    for width in (2, 3):
        write("a.png", png_bytes(width))
        sized = pictures.map(functions[kind], **options).remove_columns("pictures")
        assert sized.map(lambda row: {"again": id(row) and row["width"]})[0] == {"width": width, "again": width}


def test_a_pickled_dataset_keeps_its_rows_apart_from_anothers():
    sets = [Dataset.from_dict({"a": [1]}).map(lambda row, n=n: {"a": n}) for n in (1, 2)]
    assert len({pickle.loads(pickle.dumps(ds))._fingerprint for ds in sets}) == 2
