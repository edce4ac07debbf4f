"""What turns texts into ids: the tokenizer's own back end, or a faster one from the extra `tokens`.

A faster one is used only for the configurations that are listed here. `test_tokenize.py` fuzzes each of them.
"""

import json
import os
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from importlib import import_module
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from lazyset.algorithms.tokens.layout import Tokens
from lazyset.features.arrays import to_mask

_WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|"
_MARKS = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def _byte_level(*, use_regex: bool) -> dict[str, Any]:
    return {"type": "ByteLevel", "add_prefix_space": False, "use_regex": use_regex}


def _split_then_bytes(digits: str) -> dict[str, Any]:
    split = {"type": "Split", "pattern": {"Regex": _WORDS + digits + _MARKS}, "behavior": "Isolated", "invert": False}
    return {"type": "Sequence", "pretokenizers": [split, _byte_level(use_regex=False)]}


def _bpe(*, ignore_merges: bool) -> dict[str, Any]:
    return {"type": "BPE", "fuse_unk": False, "byte_fallback": False, "ignore_merges": ignore_merges}


def _bert(*, lowercase: bool) -> dict[str, Any]:
    return {
        "normalizer": {
            "type": "BertNormalizer",
            "clean_text": True,
            "handle_chinese_chars": True,
            "lowercase": lowercase,
        },
        "pre_tokenizer": {"type": "BertPreTokenizer"},
        "model": {
            "type": "WordPiece",
            "unk_token": "[UNK]",
            "continuing_subword_prefix": "##",
            "max_input_chars_per_word": 100,
        },
    }


CLEARED: dict[str, tuple[str, dict[str, Any]]] = {
    "GPT-2": ("fastokens", {"pre_tokenizer": _byte_level(use_regex=True), "model": _bpe(ignore_merges=False)}),
    "Llama 3": ("fastokens", {"pre_tokenizer": _split_then_bytes(r"\p{N}{1,3}"), "model": _bpe(ignore_merges=True)}),
    "Qwen 2": (
        "fastokens",
        {
            "normalizer": {"type": "NFC"},
            "pre_tokenizer": _split_then_bytes(r"\p{N}"),
            "model": _bpe(ignore_merges=False),
        },
    ),
    "BERT, uncased": ("tokie", _bert(lowercase=True)),
    "BERT, cased": ("tokie", _bert(lowercase=False)),
}
"""For each family of tokenizers: the package, and the settings that they must have. Empty settings are left out."""

CLEARED_CHARACTERS = {"tokie": "\t\n\r -~\xa0-\u024f\u2010-\u2027\u2030-\u205e\u20a0-\u20bf"}
"""A text with any other goes to the tokenizer's own back end. tokie differs on controls and on rare letters."""

_threads_began_in: dict[str, int] = {}
"""The process in which each package was first used. After a fork it would wait for threads that are gone."""


@dataclass
class FastBackend:
    package: str
    encode: Callable[[list[str]], Tokens]
    is_trusted: bool = field(default=True, init=False)

    def ids(self, texts: pa.Array, own: Any) -> Tokens:
        """Returns the texts' ids. Those that it is not cleared for, or that it refuses, come from `own`."""
        if not self.is_trusted or _threads_began_in[self.package] != os.getpid():
            return own_ids(own, texts)
        try:
            if self.package not in CLEARED_CHARACTERS:
                return self.encode(texts.to_pylist())
            is_odd = pc.match_substring_regex(texts, f"[^{CLEARED_CHARACTERS[self.package]}]")
            usual = self.encode(texts.filter(pc.invert(is_odd)).to_pylist())
        except ValueError:  # Such as a byte that the vocabulary lacks, which the tokenizer itself skips.
            return own_ids(own, texts)
        odd = own_ids(own, texts.filter(is_odd))
        both = Tokens.packed(np.concatenate([usual.lengths, odd.lengths]), np.concatenate([usual.ids, odd.ids]))
        return both.take(np.argsort(np.argsort(to_mask(is_odd), kind="stable")))


def own_ids(backend: Any, texts: pa.Array) -> Tokens:
    """Returns the ids that a back end of `tokenizers` gives."""
    rows = [encoding.ids for encoding in backend.encode_batch_fast(texts.to_pylist(), add_special_tokens=False)]
    lengths = np.fromiter(map(len, rows), np.int64, len(rows))
    return Tokens.packed(lengths, np.fromiter(chain.from_iterable(rows), np.int32, lengths.sum()))


@lru_cache(maxsize=2)
def fast_backend(description: str) -> FastBackend | None:
    """Returns a faster back end for the tokenizer with this JSON, if one is installed and cleared for it."""
    # The vocabulary comes last, and parsing it would take as long as encoding a batch.
    settings = description[: description.index(',"vocab":', description.index(',"model":{"type":'))] + "}}"
    if (package := _cleared_package(json.loads(settings))) is None:
        return None
    if _threads_began_in.setdefault(package, os.getpid()) != os.getpid():
        return None
    try:
        return FastBackend(package, _LOADERS[package](import_module(package), description))
    except (ImportError, ValueError):
        return None


def _cleared_package(description: dict[str, Any]) -> str | None:
    if any(token["single_word"] or token["lstrip"] or token["rstrip"] for token in description["added_tokens"]):
        return None
    if description["normalizer"] and any(token["normalized"] for token in description["added_tokens"]):
        return None
    found = _settings({part: description[part] for part in ("normalizer", "pre_tokenizer", "model")})
    return next((package for package, settings in CLEARED.values() if settings == found), None)


def _settings(part: Any) -> Any:
    """Returns a part of a description without its empty settings, and without the one that is only about offsets."""
    if isinstance(part, dict):
        return {key: _settings(each) for key, each in part.items() if key != "trim_offsets" and each not in (None, "")}
    return list(map(_settings, part)) if isinstance(part, list) else part


def _load_fastokens(package: Any, description: str) -> Callable[[list[str]], Tokens]:
    backend = package.Tokenizer.from_json_str(description)

    def encode(texts: list[str]) -> Tokens:
        ids, offsets = backend.encode_batch_flat(texts, add_special_tokens=False)
        return Tokens.packed(np.diff(np.frombuffer(offsets, "<i8")), np.frombuffer(ids, "<i4"))

    return encode


def _load_tokie(package: Any, description: str) -> Callable[[list[str]], Tokens]:
    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder) / "tokenizer.json").write_text(description, encoding="utf-8")
        backend = package.Tokenizer.from_json(os.fspath(path))

    def encode(texts: list[str]) -> Tokens:
        ids, lengths = backend.encode_batch_flat(texts, add_special_tokens=False)
        return Tokens.packed(lengths.astype(np.int64), ids.view(np.int32))

    return encode


_LOADERS = {"fastokens": _load_fastokens, "tokie": _load_tokie}
