"""Tokenizing from Arrow gives what the tokenizer gives, on every back end that is cleared for it."""

import os
import random
import re
from functools import cache, partial

import pyarrow as pa
import pytest
from helpers import run_script
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors, trainers
from transformers import PreTrainedTokenizerFast

from lazyset import Dataset, DatasetDict
from lazyset.algorithms import tokens
from lazyset.algorithms.tokens import Encoder, backends
from lazyset.errors import ColumnError, SchemaError
from lazyset.physical.functions import start
from lazyset.udf import tokenizing

COUNT = int(os.environ.get("EXAMPLES", "100"))
SPECIAL = ["[UNK]", "[PAD]", "[CLS]", "[SEP]", "<|end|>"]
ATOMS = [
    *map(chr, range(128)),
    *[" "] * 20,
    *SPECIAL,
    "[cls]",
    "<|end",
    "\r\n",
    "  ",
    "'s",
    "'LL",
    "the",
    "##",
    "12345",
]
ATOMS += [
    "a" * 60,
    "é",
    "e\u0301",
    "İ",
    "ß",
    "中",
    "😀",
    "\xa0",
    "\u2003",
    "\u200d",
    "\ufffd",
    "\u0378",
    "\u2019",
    "²",
    "한",
]
TEMPLATE = "{% for m in messages %}{{ m.role }}: {{ m.content }}<|end|>{% endfor %}{{ 'bot:' * add_generation_prompt }}"


def random_texts(rng, count, most=14):
    return ["".join(rng.choices(ATOMS, k=rng.randrange(most))) for _ in range(count)]


@cache
def trained(family):
    """Returns the JSON of a small tokenizer with exactly the settings that are listed for the family."""
    _, settings = backends.CLEARED[family]
    if settings["model"]["type"] == "WordPiece":
        backend = Tokenizer(models.WordPiece())
        backend.normalizer = normalizers.BertNormalizer(lowercase=settings["normalizer"]["lowercase"])
        backend.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
        alphabet = re.findall(f"[{backends.CLEARED_CHARACTERS['tokie']}]", "".join(map(chr, range(0x3000))))
        trainer = trainers.WordPieceTrainer(vocab_size=2500, special_tokens=SPECIAL, initial_alphabet=alphabet)
    else:
        backend = Tokenizer(models.BPE(ignore_merges=settings["model"]["ignore_merges"]))
        backend.normalizer = normalizers.NFC() if "normalizer" in settings else None
        splits = [step["pattern"]["Regex"] for step in settings["pre_tokenizer"].get("pretokenizers", [])[:1]]
        steps = [pre_tokenizers.Split(Regex(pattern), "isolated") for pattern in splits]
        steps.append(pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=not splits))
        backend.pre_tokenizer = pre_tokenizers.Sequence(steps) if splits else steps[0]
        alphabet = pre_tokenizers.ByteLevel.alphabet()
        trainer = trainers.BpeTrainer(vocab_size=1500, special_tokens=SPECIAL, initial_alphabet=alphabet)
    trainer.show_progress = False
    backend.train_from_iterator(random_texts(random.Random(0), 3000), trainer)
    return backend.to_str()


def tokenizer_of(family="GPT-2", cls=PreTrainedTokenizerFast, **options):
    backend = Tokenizer.from_str(trained(family))
    if family.startswith("BERT"):
        pair = "[CLS] $A [SEP] $B:1 [SEP]:1"
        backend.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", pair, [("[CLS]", 2), ("[SEP]", 3)])
    return cls(tokenizer_object=backend, pad_token="[PAD]", eos_token="<|end|>", chat_template=TEMPLATE, **options)


@pytest.fixture
def encoded(monkeypatch):
    """The number of rows in each batch that was encoded from Arrow. Any input is large enough for a fast back end."""
    counts, encode = [], Encoder.encode

    def recorded(self, columns, *args):
        result = encode(self, columns, *args)
        counts.extend(filter(None, [len(columns[0])]))
        return result

    monkeypatch.setattr(Encoder, "encode", recorded)
    monkeypatch.setattr(start, "_LEAST_ROWS_TO_COMPILE", 0)
    monkeypatch.setattr(tokens, "_BYTES_BEFORE_A_FAST_BACKEND", 1)
    backends.fast_backend.cache_clear()
    yield counts
    backends.fast_backend.cache_clear()


@pytest.mark.parametrize("family", backends.CLEARED)
def test_a_cleared_back_end_agrees_with_the_tokenizers_own(family):
    own, fast = Tokenizer.from_str(trained(family)), backends.fast_backend(trained(family))
    assert fast.package == backends.CLEARED[family][0]
    rng = random.Random(family)
    codes = [*range(0x3100), *rng.sample(range(0x3100, 0xD800), 2000), *rng.sample(range(0xE000, 0x110000), 2000)]
    texts = [f"a{c}b {c}{c} 1{c}'s" for c in map(chr, codes)]
    texts += random_texts(rng, 100 * COUNT) + random_texts(rng, 2, 50_000)
    array = pa.array(texts, pa.large_string())
    found, expected = fast.ids(array, own), backends.own_ids(own, array)
    assert [text for text, a, b in zip(texts, found.lengths, expected.lengths, strict=True) if a != b] == []
    assert found.flat().tolist() == expected.flat().tolist()


def test_no_other_configuration_gets_a_fast_back_end():
    changes = [
        lambda backend: setattr(backend, "normalizer", normalizers.Lowercase()),
        lambda backend: setattr(backend, "pre_tokenizer", pre_tokenizers.ByteLevel(add_prefix_space=True)),
        lambda backend: backend.add_tokens([AddedToken("<mask>", lstrip=True)]),
    ]
    for change in changes:
        change(backend := Tokenizer.from_str(trained("GPT-2")))
        assert backends.fast_backend(backend.to_str()) is None


@pytest.mark.parametrize("family", ["GPT-2", "BERT, uncased"])
@pytest.mark.filterwarnings("ignore:`max_length` is ignored")
def test_random_options_give_what_the_tokenizer_gives(family, encoded, setting):
    rng = random.Random(family)
    setting(caching=False)
    sides = [{"padding_side": a, "truncation_side": b} for a in ("left", "right") for b in ("left", "right")]
    tokenizers = [tokenizer_of(family, **each) for each in sides]
    choices = {
        "add_special_tokens": [False],
        "padding": [True, "max_length"],
        "truncation": [True, True, "only_first", "only_second"],
        "pad_to_multiple_of": [4],
        "return_token_type_ids": [True, False],
        "return_attention_mask": [False],
        "return_special_tokens_mask": [True],
    }
    for _ in range(COUNT):
        tokenizer, names = rng.choice(tokenizers), ["a", "b"][: rng.randint(1, 2)]
        options = {name: rng.choice(values) for name, values in choices.items() if rng.random() < 0.4}
        options["max_length"] = rng.choice([4, 7, 8, 12, 21, 200])
        columns = {name: random_texts(rng, 24) for name in names}
        function = partial(tokenizing.tokenize, tokenizer, **options)
        manner = {"input_columns": names, "batched": rng.random() < 0.5, "batch_size": 5}

        def outcome(compiled, columns=columns, function=function, manner=manner):
            setting(compile=compiled)
            try:
                result = Dataset.from_dict(columns).map(function, **manner)
                return result[:], result.features
            except Exception as error:
                return str(error)

        assert outcome(True) == outcome(False), (options, manner)
    assert len(encoded) > COUNT // 2


@pytest.mark.parametrize("streaming", [False, True])
def test_tokenize_takes_texts_pairs_and_conversations(streaming, encoded):
    tokenizer, rng = tokenizer_of("BERT, cased"), random.Random(0)
    a, b = random_texts(rng, 1200), [text + "." for text in random_texts(rng, 1200)]
    ds = Dataset.from_dict({"a": a, "b": b, "chat": [[{"role": "user", "content": text}] for text in a]})
    calls = [
        (("a",), {}, lambda row: tokenizer(row["a"])),
        (("a", "b"), {"padding": True}, lambda row: tokenizer(row["a"], row["b"])),
        (("chat",), {"add_generation_prompt": True}, lambda row: chat(row["chat"], add_generation_prompt=True)),
    ]
    chat = partial(tokenizer.apply_chat_template, return_dict=True)
    for names, options, expected in calls:
        encoded.clear()
        found = (ds.to_iterable_dataset() if streaming else ds).tokenize(tokenizer, *names, **options)
        assert list(found) == [{**row, **expected(row)} for row in ds]
        assert sum(encoded) > 600


def test_a_function_that_is_written_by_row_is_encoded_in_batches(encoded):
    tokenizer = tokenizer_of()

    def prepare(row):
        prompt = tokenizer.encode(f"Say {row['text']}", add_special_tokens=False)
        outputs = tokenizer(row["text"] + tokenizer.eos_token, truncation=True, max_length=9)
        outputs["labels"] = [-100] * len(prompt) + outputs.input_ids
        return outputs

    ds = Dataset.from_dict({"text": random_texts(random.Random(0), 500)})
    assert list(ds.map(prepare)) == [{**row, **prepare(row)} for row in ds]
    assert encoded == [500, 500]


def test_what_only_the_tokenizer_can_answer_is_left_to_it(encoded):
    class Shouting(PreTrainedTokenizerFast):
        def __call__(self, text, **options):
            return super().__call__(text.upper(), **options)

    ds, tokenizer, shouting = Dataset.from_dict({"text": ["the cat"] * 9}), tokenizer_of(), tokenizer_of(cls=Shouting)
    offsets = ds.tokenize(tokenizer, "text", return_offsets_mapping=True)[0]["offset_mapping"]
    assert offsets == list(map(list, tokenizer("the cat", return_offsets_mapping=True)["offset_mapping"]))
    assert ds.map(lambda row: {"w": tokenizer(row["text"]).word_ids()})[0]["w"] == tokenizer("the cat").word_ids()
    assert ds.tokenize(shouting, "text")[0]["input_ids"] == tokenizer("THE CAT")["input_ids"]
    assert encoded == []


def test_a_fast_back_end_that_differs_is_dropped_with_a_warning(encoded, monkeypatch):
    def load_faulty(package, description):
        encode = backends._load_fastokens(package, description)
        return lambda texts: encode([text.lower() for text in texts])

    monkeypatch.setitem(backends._LOADERS, "fastokens", load_faulty)
    tokenizer = tokenizer_of()
    with pytest.warns(UserWarning, match="fastokens gave other tokens"):
        found = Dataset.from_dict({"text": ["The Cat"] * 3000}).tokenize(tokenizer, "text")[:]
    assert found["input_ids"] == [tokenizer("The Cat")["input_ids"]] * 3000


def test_a_forked_process_tokenizes_after_its_parent_has(tmp_path):
    tokenizer_of().save_pretrained(tmp_path / "tokenizer")
    script = """
        import lazyset, transformers
        tokenizer = transformers.AutoTokenizer.from_pretrained("tokenizer")
        ds = lazyset.Dataset.from_dict({"text": [f"the {n} cat " * 30 for n in range(6000)]})
        here = ds.tokenize(tokenizer, "text")["input_ids"][:]
        forked = ds.map(lambda batch: tokenizer(batch["text"]), batched=True, num_proc=2)["input_ids"][:]
        print(here == forked)
    """
    assert run_script(tmp_path, script).stdout == "True\n"


def test_tokenize_refuses_what_it_cannot_do_with_the_way_out():
    ds, tokenizer = Dataset.from_dict({"text": ["a", None]}), tokenizer_of()
    with pytest.raises(TypeError, match="AutoTokenizer"):
        ds.tokenize("gpt2", "text")
    with pytest.raises(ColumnError, match="'txt'"):
        ds.tokenize(tokenizer, "txt")
    with pytest.raises(TypeError, match="'max_length'"):
        ds.tokenize(tokenizer, "text", max_lenght=1)
    with pytest.raises(TypeError, match="'remove_columns'"):
        ds.tokenize(tokenizer, "text", remove_columns=["text"])
    with pytest.raises(ValueError, match="with_format"):
        ds.tokenize(tokenizer, "text", return_tensors="pt")
    with pytest.raises(ValueError) as raised:
        ds.tokenize(tokenizer, "text")
    assert "on row 1" in raised.value.__notes__[0]


def test_a_dataset_packs_as_a_stream_does():
    rng = random.Random(0)
    ids = [rng.choice([None, [], list(range(rng.randrange(40)))]) for _ in range(5000)]
    ds = Dataset.from_dict({"ids": ids, "mask": ids, "other": range(5000)}).shuffle(seed=0)
    for length in (1, 16, 10**6):
        assert list(ds.pack(["ids", "mask"], length)) == list(ds.to_iterable_dataset().pack(["ids", "mask"], length))
    splits = DatasetDict(train=Dataset.from_dict({"text": ["the cat"] * 9}).with_format("numpy"))
    assert splits.tokenize(tokenizer_of(), "text").pack("input_ids", 2)["train"][0]["input_ids"].shape == (2,)
    with pytest.raises(SchemaError, match="Tokenize it first"):
        ds.pack("other", 2)
    with pytest.raises(SchemaError, match="row 1 has"):
        len(Dataset.from_dict({"a": [[1], [2]], "b": [[1], []]}).pack(["a", "b"], 2))
