"""Dropping rows that repeat, resemble or leak, and the account of what was dropped."""

import random
import re
import shutil

import numpy as np
import PIL.Image
import polars as pl
import pytest

from lazyset import Dataset, DatasetDict, Features, Image, Json, List
from lazyset.algorithms import cosine
from lazyset.algorithms.minhash import MinHash
from lazyset.config import cache_root
from lazyset.errors import ColumnError, QueryError


def essay(seed, length=200):
    return " ".join(f"w{n}" for n in np.random.default_rng(seed).integers(0, 9999, length))


@pytest.mark.parametrize(
    "step",
    [
        lambda rows: rows.filter(lambda row: row["n"] < 3),
        lambda rows: rows.filter("n < 3"),
        lambda rows: rows.filter(pl.col("n") < 3),
        lambda rows: rows.drop_duplicates("text"),
        lambda rows: rows.drop_duplicates("meta.url"),
        lambda rows: rows.drop_near_duplicates("text"),
        lambda rows: rows.drop_similar("vector"),
    ],
)
def test_rejected_gives_what_the_last_step_removed(step):
    rows = [
        {"n": n, "text": essay(n % 3), "meta": {"url": str(n % 3)}, "vector": np.eye(3)[n % 3].tolist(), "row": 0}
        for n in range(7)
    ]
    kept = step(Dataset.from_list(rows).filter("n != 5"))
    assert kept.to_list() == rows[:3]
    assert kept.select_columns("n").shuffle(0).rejected().to_list() == [rows[3], rows[4], rows[6]]


def test_rejected_has_the_nulls_of_an_expression_and_not_the_failures_of_a_function():
    rows = Dataset.from_dict({"n": [1, None, 5]})
    assert rows.filter("n < 3").rejected()["n"] == [None, 5]
    assert rows.filter(pl.col("n") > pl.col("n").mean()).rejected()["n"] == [1, None]
    with pytest.warns(match="failed on 1 of 3"):
        assert rows.filter(lambda row: row["n"] < 3, on_error="skip").rejected()["n"] == [5]
    with pytest.raises(QueryError, match="with_columns"):
        rows.filter("random() < 0.5").rejected()
    with pytest.raises(ValueError, match="filter"):
        rows.rejected()


def test_near_duplicates_come_in_groups_with_the_largest_first():
    texts = [essay(0), essay(1), None, essay(0) + " x", essay(1), essay(2), essay(1) + " y", None]
    groups = Dataset.from_dict({"text": texts}).near_duplicates("text")
    assert groups.to_dict() == {"count": [3, 2], "rows": [[1, 4, 6], [0, 3]]}
    assert len(Dataset.from_dict({"text": texts[:2]}).near_duplicates("text")) == 0


def test_older_rows_are_not_signed_again_unless_their_signatures_are_damaged(monkeypatch):
    old = Dataset.from_dict({"text": list(map(essay, range(1000, 1400)))}).drop_near_duplicates("text")
    new = Dataset.from_dict({"text": [essay(1007) + " more", essay(5), essay(5) + " more"]})
    signed, sign = [], MinHash.sign
    monkeypatch.setattr(MinHash, "sign", lambda self, texts: signed.append(len(texts)) or sign(self, texts))
    assert new.drop_near_duplicates("text", against=old.shuffle(0).to_iterable_dataset())["text"] == [essay(5)]
    assert sum(signed) == 3
    for path in cache_root().rglob("*.signatures"):
        path.write_bytes(path.read_bytes()[:-9] + bytes(9))
    assert new.drop_near_duplicates("text", against=old)["text"] == [essay(5)]
    assert sum(signed) > 400


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.filterwarnings("ignore:Benchmark rows with fewer")
def test_contamination_is_what_plain_python_finds(seed):
    rng, n = random.Random(seed), seed + 1

    def text():
        words = rng.choices(["a", "B", "b", "É", "é", "longerthaneight", "7"], k=rng.randrange(9))
        return "".join(word + rng.choice([" ", ", ", "\n", "—", "🙂"]) for word in words) if words else None

    def grams(text):
        words = re.findall(r"\w+", (text or "").lower())
        return [" ".join(words[at : at + n]) for at in range(len(words) - n + 1)]

    ours, theirs, expected = [text() for _ in range(200)], [text() for _ in range(20)], []
    for row, own in enumerate(map(grams, ours)):
        if shared := [gram for gram in own if any(gram in grams(other) for other in theirs)]:
            others = [at for at, other in enumerate(theirs) if set(shared) & set(grams(other))]
            expected.append((row, len(shared), len(shared) / len(own), others, shared[0]))
    rows, benchmark = Dataset.from_dict({"t": ours, "n": range(200)}), Dataset.from_dict({"t": theirs})
    assert [tuple(row.values()) for row in rows.contamination(benchmark, "t", n=n)] == expected
    assert rows.drop_contaminated(benchmark, "t", n=n).rejected()["n"] == [row for row, *_ in expected]


def chat(text):
    return [{"role": "user", "content": text[:300]}, {"role": "assistant", "content": text[300:].strip()}]


@pytest.mark.parametrize(
    ("column", "wrap", "feature"),
    [
        ("c", chat, None),
        ("c", chat, List(Json())),
        ("c", chat, Json()),
        ("c.content", chat, None),
        ("c", lambda text: [{"from": "human", "value": text}], None),
        ("c", lambda text: {"question": text, "answer": None, "score": 1}, None),
        ("c.body.text", lambda text: {"body": {"text": text}}, None),
        ("c.body.text", lambda text: {"body": {"text": text}}, Json()),
    ],
)
def test_the_text_verbs_take_chats_and_nested_fields(column, wrap, feature):
    values = [wrap(essay(0)), wrap(essay(1)), None, wrap(essay(0)), None]
    rows = Dataset.from_dict({"c": values}, feature and Features(c=feature))
    assert rows.near_duplicates(column)["rows"] == rows.duplicates(column)["rows"] == [[0, 3]]
    assert rows.contamination(Dataset.from_dict({"q": [essay(1)[:200]]}), column, "q")["row"] == [1]
    assert sum(rows.to_iterable_dataset().length_histogram(column, words=True)["count"]) >= 3


@pytest.mark.parametrize("feature", [None, List(Json())], ids=str)
def test_chats_that_differ_only_in_their_tool_calls_are_not_duplicates(feature):
    def calling(text):
        calls = [{"type": "function", "function": {"name": "write", "arguments": text}}]
        return [{"role": "user", "content": "Go on."}, {"role": "assistant", "content": "", "tool_calls": calls}]

    rows = Dataset.from_dict({"c": [calling(essay(n)) for n in (0, 1, 0)]}, feature and Features(c=feature))
    assert rows.near_duplicates("c")["rows"] == [[0, 2]]
    assert rows.contamination(Dataset.from_dict({"c": [essay(1)]}), "c")["row"] == [1]


def test_an_unknown_field_is_named():
    with pytest.raises(ColumnError, match=r"no field 'ulr'.*\['url'\]"):
        Dataset.from_dict({"meta": [{"url": "a"}]}).drop_duplicates("meta.ulr")


@pytest.mark.parametrize("streaming", [False, True])
def test_media_are_equal_when_their_bytes_are(tmp_path, streaming):
    PIL.Image.new("L", (1, 1)).save(tmp_path / "a.png")
    PIL.Image.new("L", (2, 2)).save(tmp_path / "b.png")
    shutil.copy(tmp_path / "b.png", tmp_path / "copy.png")
    values = [{"path": str(tmp_path / name), "bytes": None} for name in ["a.png", "b.png", "copy.png"]]
    values.append({"path": None, "bytes": (tmp_path / "b.png").read_bytes()})
    rows = Dataset.from_dict({"image": values}, Features(image=Image()))
    [repeated] = (rows.to_iterable_dataset() if streaming else rows).duplicates("image")
    assert (repeated["image"].size, repeated["rows"]) == ((2, 2), [1, 2, 3])
    assert [image.width for image in rows.drop_duplicates()["image"]] == [1, 2]
    [leaked] = DatasetDict(train=rows.take(2), test=rows.skip(2)).leakage("image")
    assert (leaked["image"].size, leaked["counts"]) == ((2, 2), [1, 2])


@pytest.mark.parametrize("most_exact", [cosine.MOST_EXACT_ROWS, 200])
def test_similar_vectors_are_dropped_as_a_plain_loop_drops_them(monkeypatch, most_exact):
    monkeypatch.setattr(cosine, "MOST_EXACT_ROWS", most_exact)
    vectors, kept = np.random.default_rng(0).normal(size=(2500, 5)), []
    units = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    for row, unit in enumerate(units):
        kept += [row] * bool((units[kept] @ unit < 0.95).all())
    assert Dataset.from_dict({"v": vectors.tolist(), "n": range(2500)}).drop_similar("v", 0.95)["n"] == kept


def test_zero_vectors_stay_and_nan_is_an_error():
    assert len(Dataset.from_dict({"v": [[0.0], [0.0], [0.3], [7.0]]}).drop_similar("v", 1)) == 3
    with pytest.raises(ValueError, match="row 1 holds NaN"):
        Dataset.from_dict({"v": [[1.0], [float("nan")]]}).drop_similar("v")


def test_an_unknown_option_names_the_method_and_the_nearest_one():
    rows = Dataset.from_dict({"text": ["a"]})
    with pytest.raises(TypeError, match=r"map has no option 'retry'\. Did you mean 'retries'"):
        rows.to_iterable_dataset().map(len, retry=2)
    with pytest.raises(TypeError, match=r"drop_near_duplicates has no option 'treshold'\. Did you mean 'threshold'"):
        rows.drop_near_duplicates("text", treshold=1)
    with pytest.raises(TypeError, match="Did you mean 'features'"):
        Dataset.from_dict({}, feature=None)
