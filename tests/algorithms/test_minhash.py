"""Near-duplicate detection, against exact Jaccard similarity in plain Python."""

import itertools
import random
import re
import sys

import numpy as np
import pyarrow as pa
import pytest

from lazyset.algorithms.minhash import MinHash, groups, shingles, signatures

UNSPACED = re.compile("([\u0e00-\u0e7f\u3001-\u30ff\u4e00-\u9fff\U00020000-\U0002a6df])")


def kept(texts, threshold=0.7, *, ngram=5, num_perm=128, seed=0):
    column = pa.chunked_array([pa.array(texts, pa.large_string())])
    return first_of_each_group(
        lambda: [column], threshold=threshold, ngram=ngram, num_perm=num_perm, seed=seed
    ).tolist()


def exact_shingles(text, ngram=5):
    words = UNSPACED.sub(r" \1 ", text.lower()).split()
    return [tuple(words[start : start + ngram]) for start in range(max(1, len(words) - ngram + 1))]


def first_of_each_group(texts, **options):
    firsts = MinHash(**options).first_rows(texts())
    return np.flatnonzero(firsts == np.arange(len(firsts)))


def jaccard(left, right, ngram=5):
    left, right = set(exact_shingles(left, ngram)), set(exact_shingles(right, ngram))
    return len(left & right) / len(left | right)


def prose(rng, length):
    return " ".join(f"w{rng.randrange(10**9)}" for _ in range(length))


def edited(rng, text, edits):
    words = text.split()
    for place in rng.sample(range(len(words)), edits):
        words[place] = prose(rng, 1)
    return " ".join(words)


def awkward_texts(count):
    rng = random.Random(0)
    parts = [*"aAbéÉяЯ한😀中文かไ𠀀。\0\t\n\u00a0\u3000    ", "abcdefgh", "ABCDEFGHabcdefgh"]
    return ["".join(rng.choices(parts, k=rng.choice([0, 1, 2, 3, 10, 80]))) for _ in range(count)]


@pytest.mark.parametrize("batch_bytes", [7, 1 << 19])
@pytest.mark.parametrize("ngram", [1, 2, 5, 10**20])
def test_each_shingle_has_a_hash_of_its_own(monkeypatch, batch_bytes, ngram):
    monkeypatch.setattr(shingles, "_BATCH_BYTES", batch_bytes)
    texts = awkward_texts(200)
    batches = shingles.batches(pa.chunked_array([texts], pa.large_string()))
    hashes = [value for batch in batches for part in shingles.shingles(batch, ngram) for value in part.hashes.tolist()]
    expected = [shingle for text in texts for shingle in exact_shingles(text, ngram)]
    assert len(set(zip(hashes, expected, strict=True))) == len(set(hashes)) == len(set(expected))


def test_words_are_split_on_all_whitespace_and_lowered():
    spaces = [chr(point) for point in range(sys.maxunicode) if chr(point).isspace()]
    assert kept(["été οδος", *(f"{space}ÉTÉ{space}ΟΔΟΣ" for space in spaces), "étéοδος"]) == [0, len(spaces) + 1]  # noqa: RUF001


@pytest.mark.parametrize("threshold", [0.3, 0.5, 0.7, 0.9])
def test_similar_texts_are_dropped_and_others_kept(threshold):
    rng = random.Random(1)
    originals = [prose(rng, rng.randrange(60, 200)) for _ in range(400)]
    copies = [edited(rng, text, rng.choice([0, 1, 2, 3, 5, 8, 14, 30])) for text in originals]
    rows = set(kept(originals + copies, threshold))
    assert rows >= set(range(400))
    margin = 4 * (threshold * (1 - threshold) / 128) ** 0.5
    for row, similarity in enumerate(map(jaccard, originals, copies), 400):
        if abs(similarity - threshold) > min(margin, 0.99 - threshold):
            assert (row in rows) == (similarity < threshold)


def test_agreement_estimates_similarity_as_well_as_independent_permutations_would():
    rng = random.Random(2)
    originals = [prose(rng, 60) for _ in range(1000)]
    copies = [edited(rng, text, 3) for text in originals]
    left, right = (
        signatures.minhashes(pa.array(texts, pa.large_string()), ngram=5, num_perm=128, seed=0)
        for texts in (originals, copies)
    )
    exact = np.array(list(map(jaccard, originals, copies)))
    errors = ((left == right).mean(1) - exact) / np.sqrt(exact * (1 - exact) / 128)
    assert abs(errors.mean()) < 0.1
    assert errors.std() < 1.1


def test_an_appended_word_makes_a_duplicate():
    rng = random.Random(3)
    texts = [prose(rng, rng.randrange(30, 150)) for _ in range(500)]
    assert kept(texts + [text + " Thanks." for text in texts[:100]]) == list(range(500))


@pytest.mark.parametrize("first", [0x4E00, 0x3041, 0x0E01])
def test_unspaced_scripts_are_compared_by_character(first):
    rng = random.Random(4)
    one, other = ("".join(chr(first + rng.randrange(45)) for _ in range(200)) for _ in range(2))
    assert kept([one, other, one[:90] + one[91:]]) == [0, 1]


def test_a_chain_of_similar_texts_is_one_group():
    rng = random.Random(5)
    words = prose(rng, 3000).split()
    texts = [" ".join(words[start : start + 100]) for start in range(0, 2900, 4)]
    rng.shuffle(texts)
    assert kept(texts) == [0]


def test_the_forest_finds_connected_components():
    pairs = np.random.default_rng(0).integers(0, 500, (400, 2))
    forest, labels = groups.Forest(500), list(range(500))
    for some in np.split(pairs, 4):
        forest.join(*some.T)
    for left, right in pairs:
        low, high = sorted([labels[left], labels[right]])
        labels = [low if label == high else label for label in labels]
    assert forest.roots(np.arange(500)).tolist() == labels


@pytest.mark.parametrize("threshold", [0.7, 1])
def test_nulls_are_kept_and_empty_texts_are_alike(threshold):
    assert kept([None, "", "a b", None, " \n", "A  b", "b a", "", "a"], threshold) == [0, 1, 2, 3, 6, 8]
    assert kept([None, None], threshold) == [0, 1]
    assert kept([""], threshold) == [0]
    assert kept([], threshold) == []


def test_a_threshold_of_one_asks_for_equal_sets():
    text = prose(random.Random(6), 5000)
    assert kept([text, text + " more", text.upper()], 1) == [0, 1]
    texts = awkward_texts(2000)
    firsts = {frozenset(exact_shingles(text, 1)): row for row, text in reversed(list(enumerate(texts)))}
    assert kept(texts, 1, ngram=1) == sorted(firsts.values())


@pytest.mark.parametrize("num_perm", [1, 7, 300])
def test_any_number_of_permutations(num_perm):
    assert kept(["a", "b", "a"], num_perm=num_perm) == [0, 1]


@pytest.mark.parametrize("threshold", [0.6, 1])
def test_the_result_does_not_depend_on_how_the_input_is_cut(monkeypatch, threshold):
    rng = random.Random(7)
    texts = [prose(rng, 40) for _ in range(60)]
    texts += [edited(rng, text, 2) for text in texts] + awkward_texts(60) + [None] * 10
    rng.shuffle(texts)
    expected = kept(texts, threshold)
    column = pa.array(texts, pa.large_string())
    cuts = [0, *sorted(rng.choices(range(len(texts)), k=39)), len(texts)]
    chunks = [column[start:stop] for start, stop in itertools.pairwise(cuts)]
    pieces = [pa.chunked_array(chunks[start : start + 4], column.type) for start in range(0, 44, 4)]
    monkeypatch.setattr(shingles, "_BATCH_BYTES", 200)
    assert first_of_each_group(lambda: pieces, threshold=threshold, ngram=5, num_perm=128, seed=0).tolist() == expected


def test_a_seed_gives_the_same_signature_everywhere():
    batch = pa.array(["The quick brown fox jumps over the lazy 犬"], pa.large_string())
    one, other = (signatures.minhashes(batch, ngram=5, num_perm=4, seed=seed).tolist() for seed in (0, -1))
    assert one == [[22880, 51481, 43631, 43123]]
    assert other != one


def test_huge_buckets():
    assert kept(["the same"] * 100_000) == [0]
    text = prose(random.Random(8), 40)
    assert kept([f"{text} {number}" for number in range(10_000)]) == [0]


def test_duplicates_are_found_among_texts_that_share_boilerplate():
    rng = random.Random(9)
    header = prose(rng, 50)
    texts = [f"{header} {prose(rng, 35)}" for _ in range(2000)]
    assert kept(texts + [text + " the end" for text in texts]) == list(range(2000))


def test_many_short_texts_do_not_collide():
    assert len(kept([str(number) for number in range(150_000)], 0.5, num_perm=32)) == 150_000


def test_texts_longer_than_a_batch():
    rng = random.Random(10)
    text, word = prose(rng, 120_000), "x" * 1_200_000
    assert kept([text, "short", "preface " + text, text[:300_000], word, word + "y", word.upper()]) == [0, 1, 3, 4, 5]
