"""These programs prepare training data as people do with `datasets`, and run unchanged on either library.

Each opens its files itself, passes `parallel` to every `map` and `filter`, and returns a checksum of its whole result.
"""

import html
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import preparation_inputs as inputs
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq


class Given(NamedTuple):
    lib: ModuleType
    data: Path
    out: Path
    tokenizer: Any

    def load(self, kind: str) -> Any:
        return self.lib.load_dataset(kind, data_files=str(self.data / f"*.{kind}*"), split="train")


class Program(NamedTuple):
    prepare: Callable[..., Any]
    write_files: Callable[[Path, int], None]
    rows: int
    train_tokenizer: Callable[[Path], None] | None
    batch_dependent: bool
    """It is true if the result depends on where the batches of `map` end."""


PROGRAMS: dict[str, Program] = {}


def on(files: Callable, rows: int, tokenizer: Callable | None = None, batch_dependent: bool = False) -> Callable:
    def register(prepare: Callable) -> Callable:
        PROGRAMS[prepare.__name__] = Program(prepare, files, rows, tokenizer, batch_dependent)
        return prepare

    return register


def checksum_of_batches(batches: Iterable[pa.Table | pa.RecordBatch]) -> dict[str, int]:
    """Sum up every value and every length in order, by column. Where the batches end makes no difference."""
    sums: dict[str, int] = {}

    def add(name: str, data: Any) -> None:
        sums[name] = zlib.crc32(data, sums.get(name, 0))

    def visit(name: str, array: pa.Array) -> None:
        if array.null_count:
            raise ValueError(f"There are nulls in {name}, which no program should make.")
        if pa.types.is_struct(array.type):
            for field, child in zip(array.type, array.flatten(), strict=True):
                visit(f"{name}.{field.name}", child)
        elif pa.types.is_nested(array.type):
            add(f"{name} lengths", pc.list_value_length(array).cast(pa.int64()).to_numpy())
            visit(f"{name}[]", array.flatten())
        elif pa.types.is_primitive(array.type):
            add(f"{name} {array.type}", array.to_numpy(zero_copy_only=False))
        elif len(array):
            array = array.cast(pa.large_binary())
            offsets = np.frombuffer(array.buffers()[1], np.int64)[array.offset : array.offset + len(array) + 1]
            add(f"{name} lengths", np.diff(offsets))
            add(name, array.buffers()[2][offsets[0] : offsets[-1]])

    for batch in batches:
        for name, column in zip(batch.column_names, batch.columns, strict=True):
            for chunk in column.chunks if isinstance(column, pa.ChunkedArray) else [column]:
                visit(name, chunk)
    return sums


def checksum(ds: Any) -> tuple[dict[str, int], int]:
    return checksum_of_batches(ds.with_format("arrow").iter(10_000)), len(ds)


@on(inputs.articles, 40_000, inputs.byte_level, batch_dependent=True)
def pretraining(given: Given, **parallel: Any) -> Any:
    tokenizer, block_size = given.tokenizer, 1024

    def tokenize(examples):
        return tokenizer(examples["text"])

    def group_texts(examples):
        concatenated = {key: list(chain(*examples[key])) for key in examples}
        total_length = len(concatenated["input_ids"]) // block_size * block_size
        result = {
            key: [tokens[i : i + block_size] for i in range(0, total_length, block_size)]
            for key, tokens in concatenated.items()
        }
        result["labels"] = result["input_ids"].copy()
        return result

    ds = given.load("json")
    ds = ds.map(tokenize, batched=True, remove_columns=ds.column_names, **parallel)
    return checksum(ds.map(group_texts, batched=True, **parallel))


@on(inputs.sentence_pairs, 60_000, inputs.word_piece)
def pair_classification(given: Given, **parallel: Any) -> Any:
    tokenizer, ds = given.tokenizer, given.load("parquet")
    label_to_id = {name: i for i, name in enumerate(sorted(ds.unique("label")))}

    def preprocess(examples):
        result = tokenizer(
            examples["premise"], examples["hypothesis"], padding="max_length", max_length=128, truncation=True
        )
        result["labels"] = [label_to_id[name] for name in examples["label"]]
        return result

    return checksum(ds.map(preprocess, batched=True, remove_columns=["premise", "hypothesis", "label"], **parallel))


IGNORE_INDEX = -100
PROMPT_WITH_INPUT = (
    "Here is a task, with an input that gives more context. Write a response that completes it.\n\n"
    "### Instruction:\n{instruction}\n\n### Input:\n{input}\n\n### Response:\n"
)
PROMPT_WITHOUT_INPUT = (
    "Here is a task. Write a response that completes it.\n\n### Instruction:\n{instruction}\n\n### Response:\n"
)


@on(inputs.instructions, 16_000, inputs.byte_level)
def instruction_tuning(given: Given, **parallel: Any) -> Any:
    tokenizer, max_length = given.tokenizer, 384

    def build_prompt(example):
        if example["input"]:
            return PROMPT_WITH_INPUT.format(instruction=example["instruction"], input=example["input"])
        return PROMPT_WITHOUT_INPUT.format(instruction=example["instruction"])

    def tokenize(example):
        prompt = build_prompt(example)
        result = tokenizer(prompt + example["output"] + tokenizer.eos_token, truncation=True, max_length=max_length)
        prompt_length = len(tokenizer(prompt, truncation=True, max_length=max_length)["input_ids"])
        result["labels"] = [IGNORE_INDEX] * prompt_length + result["input_ids"][prompt_length:]
        return result

    ds = given.load("json")
    return checksum(ds.map(tokenize, remove_columns=ds.column_names, **parallel))


@on(inputs.conversations, 10_000, inputs.byte_level)
def chat_tuning(given: Given, **parallel: Any) -> Any:
    tokenizer, max_length = given.tokenizer, 640

    def apply_template(example):
        messages = example["messages"]
        if messages[0]["role"] != "system":
            messages = [{"role": "system", "content": "You are a helpful assistant."}, *messages]
        return {"text": tokenizer.apply_chat_template(messages, tokenize=False)}

    def tokenize(examples):
        return tokenizer(examples["text"], add_special_tokens=False)

    ds = given.load("parquet").map(apply_template, remove_columns=["messages"], **parallel)
    ds = ds.map(tokenize, batched=True, remove_columns=["text"], **parallel)
    return checksum(ds.filter(lambda example: len(example["input_ids"]) <= max_length, **parallel))


@on(inputs.rated_answers, 80_000)
def preferences(given: Given, **parallel: Any) -> Any:
    def split_prompt(example):
        turns = [f"{message['role'].capitalize()}: {message['content']}" for message in example["chosen"][:-1]]
        return {
            "prompt": "\n\n".join(turns) + "\n\nAssistant:",
            "chosen": example["chosen"][-1]["content"].strip(),
            "rejected": example["rejected"][-1]["content"].strip(),
            "margin": example["score_chosen"] - example["score_rejected"],
        }

    def is_useful(example):
        if example["margin"] < 1 or example["chosen"] == example["rejected"]:
            return False
        return len(example["prompt"]) + max(len(example["chosen"]), len(example["rejected"])) <= 1500

    ds, path = given.load("parquet"), given.out / "preferences.parquet"
    ds = ds.map(split_prompt, remove_columns=ds.column_names, **parallel).filter(is_useful, **parallel)
    ds.select_columns(["prompt", "chosen", "rejected"]).to_parquet(path)
    with pq.ParquetFile(path) as exported:
        return checksum_of_batches(exported.iter_batches()), exported.metadata.num_rows


TAG = re.compile(r"<[^>]+>")
URL = re.compile(r"https?://\S+|www\.\S+")
EMAIL = re.compile(r"\b[\w.+-]+@[\w-]+\.[\w.-]+\b")
PHONE = re.compile(r"\b\d{3}[-. ]\d{3}[-. ]\d{4}\b")
CITATION = re.compile(r"\[\d+\]|\[edit\]|\[citation needed\]")
POLICY_PHRASES = ("javascript", "privacy policy", "terms of use", "uses cookies")
STOP_WORDS = {"the", "be", "to", "of", "and", "that", "have", "with"}


def clean_page(example):
    text = html.unescape(TAG.sub("", example["text"]))
    text = CITATION.sub("", URL.sub("", text))
    text = PHONE.sub("[PHONE]", EMAIL.sub("[EMAIL]", text))
    kept = []
    for line in text.split("\n"):
        line = re.sub(r"\s+", " ", line).strip()
        if len(line.split()) < 3 or not line.endswith((".", "!", "?", '"')):
            continue
        if any(phrase in line.lower() for phrase in POLICY_PHRASES):
            continue
        kept.append(line)
    return {"text": "\n".join(kept)}


def is_good_page(example):
    text = example["text"]
    words, lines = text.split(), text.splitlines()
    if not 50 <= len(words) <= 100_000:
        return False
    if not 3 <= sum(len(word) for word in words) / len(words) <= 10:
        return False
    if (text.count("#") + text.count("...")) / len(words) > 0.1:
        return False
    if sum(line.startswith(("-", "*", "•")) for line in lines) / len(lines) > 0.9:
        return False
    if sum(any(char.isalpha() for char in word) for word in words) / len(words) < 0.8:
        return False
    if len(STOP_WORDS.intersection(word.lower() for word in words)) < 2:
        return False
    seen, repeated = set(), 0
    for line in lines:
        if line in seen:
            repeated += 1
        seen.add(line)
    if repeated / len(lines) > 0.3:
        return False
    for n, limit in ((2, 0.2), (3, 0.18)):
        ngrams = Counter(" ".join(words[i : i + n]) for i in range(len(words) - n + 1))
        top, count = ngrams.most_common(1)[0]
        if len(top) * count / len(text) > limit:
            return False
    return True


@on(inputs.web_pages, 20_000)
def web_cleaning(given: Given, **parallel: Any) -> Any:
    return checksum(given.load("json").map(clean_page, **parallel).filter(is_good_page, **parallel))


@on(inputs.tagged_words, 80_000, inputs.word_piece)
def named_entities(given: Given, **parallel: Any) -> Any:
    tokenizer = given.tokenizer

    def tokenize_and_align_labels(examples):
        tokenized = tokenizer(examples["tokens"], is_split_into_words=True, truncation=True, max_length=128)
        labels = []
        for i, tags in enumerate(examples["ner_tags"]):
            previous, aligned = None, []
            for word in tokenized.word_ids(batch_index=i):
                if word is None or word == previous:
                    aligned.append(IGNORE_INDEX)
                else:
                    aligned.append(tags[word])
                previous = word
            labels.append(aligned)
        tokenized["labels"] = labels
        return tokenized

    ds = given.load("parquet")
    return checksum(ds.map(tokenize_and_align_labels, batched=True, remove_columns=ds.column_names, **parallel))


@on(inputs.photos, 5_000)
def images(given: Given, **parallel: Any) -> Any:
    mean, std = np.array([0.485, 0.456, 0.406], np.float32), np.array([0.229, 0.224, 0.225], np.float32)

    def transform(examples):
        resized = [image.convert("RGB").resize((96, 96)) for image in examples["image"]]
        arrays = [(np.asarray(image, np.float32) / 255 - mean) / std for image in resized]
        return {"pixel_values": [array.transpose(2, 0, 1) for array in arrays]}

    ds = given.load("parquet")
    return checksum(ds.map(transform, batched=True, batch_size=100, remove_columns=["image"], **parallel))
