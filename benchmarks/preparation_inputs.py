"""These are the seeded input files and the tokenizers of the programs in `preparation`. Nothing is downloaded."""

import io
import json
from collections.abc import Callable
from functools import cache
from itertools import accumulate
from pathlib import Path
from random import Random

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from corpus import vocabulary, write_json_lines

SHARDS = 4
COMMON_WORDS = "the of and to a in is that for it with as was on be by have not this are it's don't we'll".split()
FOREIGN_WORDS = "café naïve Zürich señor façade straße 東京 данные €20 25°C 🙂".split()
BOILERPLATE = (
    "Home | About | Contact",
    "Please enable JavaScript to view the comments.",
    "By using this site you agree to our Privacy Policy.",
    "Read more...",
    "© 2021 All rights reserved",
)
RELATIONS = ("entailment", "neutral", "contradiction")
TAGS = ("O", "B-PER", "I-PER", "B-ORG", "I-ORG", "B-LOC", "I-LOC")
CHAT_TEMPLATE = (
    "{% for message in messages %}"
    "{{ '<|im_start|>' + message['role'] + '\\n' + message['content'] + '<|im_end|>\\n' }}"
    "{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)


@cache
def lexicon() -> tuple[list[str], list[float]]:
    """Return the words and their cumulative weights, which fall off as in real text."""
    known = [*COMMON_WORDS, *vocabulary()]
    for place, word in enumerate(FOREIGN_WORDS):
        known.insert(200 + 40 * place, word)
    return known, list(accumulate(1 / (rank + 2) for rank in range(len(known))))


def words(random: Random, count: int) -> list[str]:
    known, weights = lexicon()
    return random.choices(known, cum_weights=weights, k=count)


def sentence(random: Random) -> str:
    drawn = words(random, random.randint(5, 24))
    for chance, change in (
        (0.5, str.capitalize),
        (0.6, "{},".format),
        (0.1, '"{}"'.format),
        (0.1, "({})".format),
        (0.25, lambda _: str(random.randint(1, 2030))),
    ):
        if random.random() < chance:
            place = random.randrange(1, len(drawn) - 1)
            drawn[place] = change(drawn[place])
    drawn[0] = drawn[0].capitalize()
    return " ".join(drawn) + random.choice("......?!")


def paragraph(random: Random, most: int = 5) -> str:
    return " ".join(sentence(random) for _ in range(random.randint(1, most)))


def prose(random: Random, most: int) -> str:
    return "\n\n".join(paragraph(random) for _ in range(random.randint(1, most)))


def turn(role: str, content: str) -> dict:
    return {"role": role, "content": content}


def dialogue(random: Random, most: int) -> list[dict]:
    """Make up a conversation that ends with a question from the user."""
    messages = [turn("user", paragraph(random, 2))]
    for _ in range(random.randrange(most)):
        messages += [turn("assistant", prose(random, 2)), turn("user", paragraph(random, 2))]
    return messages


def write(
    folder: Path, rows: int, kind: str, make: Callable[[Random, int], dict], features: dict | None = None
) -> None:
    """Write the rows in shards. Parquet files declare the features as those on the Hub do."""
    metadata = features and {"huggingface": json.dumps({"info": {"features": features}})}
    for shard in range(SHARDS):
        random = Random(shard)
        made = [make(random, number) for number in range(shard * rows // SHARDS, (shard + 1) * rows // SHARDS)]
        if kind == "json":
            write_json_lines(made, folder / f"{shard}.jsonl")
        else:
            table = pa.Table.from_pylist(made, metadata=metadata)
            pq.write_table(table, folder / f"{shard}.parquet", row_group_size=1_000)


def articles(folder: Path, rows: int) -> None:
    write(folder, rows, "json", lambda random, number: {"id": number, "text": prose(random, 6)})


def sentence_pairs(folder: Path, rows: int) -> None:
    def make(random: Random, number: int) -> dict:
        premise, hypothesis = paragraph(random, 4), sentence(random)
        return {"idx": number, "premise": premise, "hypothesis": hypothesis, "label": random.choice(RELATIONS)}

    write(folder, rows, "parquet", make)


def instructions(folder: Path, rows: int) -> None:
    def make(random: Random, _: int) -> dict:
        context = paragraph(random, 3) if random.random() < 0.4 else ""
        return {"instruction": sentence(random), "input": context, "output": prose(random, 3)}

    write(folder, rows, "json", make)


def conversations(folder: Path, rows: int) -> None:
    def make(random: Random, number: int) -> dict:
        system = [turn("system", sentence(random))] if random.random() < 0.3 else []
        return {"id": number, "messages": [*system, *dialogue(random, 4), turn("assistant", prose(random, 2))]}

    write(folder, rows, "parquet", make)


def rated_answers(folder: Path, rows: int) -> None:
    def make(random: Random, number: int) -> dict:
        history = dialogue(random, 2)
        good, bad = (turn("assistant", paragraph(random) + random.choice(("", "", "\n"))) for _ in range(2))
        low, high = sorted(random.randint(2, 20) / 2 for _ in range(2))
        return {
            "id": number,
            "chosen": [*history, good],
            "rejected": [*history, good if random.random() < 0.02 else bad],
            "score_chosen": high,
            "score_rejected": low,
        }

    write(folder, rows, "parquet", make)


def web_pages(folder: Path, rows: int) -> None:
    """Write pages with markup, addresses and boilerplate. Some of them are only lists, hashtags or repetition."""

    def web_line(random: Random) -> str:
        if random.random() < 0.15:
            return random.choice(BOILERPLATE)
        text, (name, site) = paragraph(random, 4), random.choices(vocabulary(), k=2)
        marked = (
            f"<p>{text}</p>",
            f"{text} See https://www.{site}.example/{name}?page={random.randint(1, 99)} for more.",
            f"{text} Write to {name}@{site}.example or call 555-{random.randint(100, 999)}-0142.",
            f"  {text}[{random.randint(1, 40)}] \t Q&amp;A&nbsp;is  <b>below</b>.",
        )
        return random.choice(marked) if random.random() < 0.4 else text

    def make(random: Random, number: int) -> dict:
        lines, kind = [web_line(random) for _ in range(random.randint(1, 14))], random.random()
        if kind < 0.04:
            lines = [f"- {line}" for line in lines]
        elif kind < 0.08:
            lines = [line.replace(" ", " #") for line in lines]
        elif kind < 0.12:
            lines = lines[:2] * 4
        return {"url": f"https://site{number % 997}.example/{number}", "text": "\n".join(lines)}

    write(folder, rows, "json", make)


def tagged_words(folder: Path, rows: int) -> None:
    def make(random: Random, number: int) -> dict:
        tokens, tags = [], []
        for word in words(random, random.randint(5, 35)):
            if random.random() < 0.1:
                name, begin = random.choices(vocabulary(), k=random.randint(1, 3)), random.choice((1, 3, 5))
                tokens += [part.capitalize() for part in name]
                tags += [begin] + [begin + 1] * (len(name) - 1)
            else:
                tokens.append(random.choice((",", str(random.randint(1, 2030)))) if random.random() < 0.1 else word)
                tags.append(0)
        return {"id": number, "tokens": [*tokens, "."], "ner_tags": [*tags, 0]}

    features = {"ner_tags": {"_type": "Sequence", "feature": {"_type": "ClassLabel", "names": TAGS}}}
    write(folder, rows, "parquet", make, features)


def photos(folder: Path, rows: int) -> None:
    """Write JPEGs of various sizes, of which a few are grey."""
    from PIL import Image

    def make(random: Random, number: int) -> dict:
        coarse = Image.fromarray(np.random.default_rng(number).integers(0, 256, (24, 24, 3), np.uint8))
        picture = coarse.resize((random.randint(200, 400), random.randint(200, 400)))
        picture.convert("L" if random.random() < 0.03 else "RGB").save(encoded := io.BytesIO(), "JPEG")
        return {"image": {"bytes": encoded.getvalue(), "path": f"{number}.jpg"}, "label": random.randrange(10)}

    write(folder, rows, "parquet", make, {"image": {"_type": "Image"}})


def training_text() -> list[str]:
    random = Random(SHARDS)
    return [prose(random, 6) for _ in range(5_000)]


def byte_level(folder: Path) -> None:
    """Train a tokenizer like GPT-2's, and give it a chat template like ChatML."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
    from transformers import PreTrainedTokenizerFast

    tokenizer, end = Tokenizer(models.BPE()), "<|endoftext|>"
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.post_processor = processors.ByteLevel(trim_offsets=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=16_000,
        special_tokens=[end, "<|im_start|>", "<|im_end|>"],
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(training_text(), trainer)
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token=end,
        pad_token=end,
        chat_template=CHAT_TEMPLATE,
        model_input_names=["input_ids", "attention_mask"],
    ).save_pretrained(folder)


def word_piece(folder: Path) -> None:
    """Train a tokenizer like BERT's."""
    from tokenizers import Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
    from transformers import PreTrainedTokenizerFast

    special = {f"{name}_token": f"[{name.upper()}]" for name in ("pad", "unk", "cls", "sep", "mask")}
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.decoder = decoders.WordPiece()
    trainer = trainers.WordPieceTrainer(vocab_size=16_000, special_tokens=list(special.values()), show_progress=False)
    tokenizer.train_from_iterator(training_text(), trainer)
    tokenizer.post_processor = processors.TemplateProcessing(
        single="[CLS] $A [SEP]",
        pair="[CLS] $A [SEP] $B:1 [SEP]:1",
        special_tokens=[(token, tokenizer.token_to_id(token)) for token in ("[CLS]", "[SEP]")],
    )
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, model_input_names=["input_ids", "token_type_ids", "attention_mask"], **special
    ).save_pretrained(folder)
