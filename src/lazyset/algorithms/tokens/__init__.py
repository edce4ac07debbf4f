"""Tokenizing from Arrow to Arrow, with what a tokenizer of transformers would give.

A back end only turns texts into ids. `layout.py` then truncates them, adds the special tokens and pads, for all rows at
once. A sample of every batch goes through the tokenizer itself too, and must come out the same.
"""

import sys
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa

from lazyset.algorithms.tokens.backends import FastBackend, fast_backend, own_ids
from lazyset.algorithms.tokens.layout import Layout, Outputs, Tokens, Unsupported
from lazyset.features.arrays import Integers, offsets_of
from lazyset.runtime.threads import Lock

__all__ = ["Encoder", "Unsupported", "has_stock_code"]

_OPTIONS = frozenset(
    "add_special_tokens max_length pad_to_multiple_of padding padding_side return_attention_mask "
    "return_special_tokens_mask return_token_type_ids truncation verbose".split()
)
_STOCK_METHODS = (
    "__call__ _convert_encoding _encode_plus _get_padding_truncation_strategies apply_chat_template encode "
    "set_truncation_and_padding".split()
)
_STOCK_MODULES = "transformers.tokenization_utils_base", "transformers.tokenization_utils_tokenizers"
_ROWS_FOR_EACH_AUDITED = 256
_BYTES_BEFORE_A_FAST_BACKEND = 512 << 10
"""Loading one takes as long as the tokenizer's own needs for about this much text."""

_lock = Lock()  # A tokenizer keeps each call's truncation and padding as its state.


def has_stock_code(tokenizer: object) -> bool:
    """Tells whether it is a tokenizer of transformers whose class leaves the encoding as it is."""
    if _STOCK_MODULES[1] not in sys.modules or hasattr(tokenizer, "_switch_to_input_mode"):
        return False
    methods = (getattr(type(tokenizer), name, None) for name in _STOCK_METHODS)
    return all(getattr(method, "__module__", None) in _STOCK_MODULES for method in methods)


class Encoder:
    def __init__(self, tokenizer: Any) -> None:
        self._tokenizer = tokenizer
        self._fast: FastBackend | None = None
        self._bytes_seen = 0

    def encode(self, columns: Sequence[pa.Array], batch_sizes: Integers, options: Mapping[str, Any]) -> Outputs:
        """Returns the outputs for a column of texts, or for two of pairs. `batch_sizes` says what is padded alike."""
        if unknown := [name for name, value in options.items() if name not in _OPTIONS and value not in (None, False)]:
            raise Unsupported(f"a tokenizer's option {unknown[0]}")
        sample = np.linspace(
            0, len(columns[0]) - 1, min(len(columns[0]), 2 + len(columns[0]) // _ROWS_FOR_EACH_AUDITED)
        )
        audited = sample.astype(np.int64)
        with _lock:
            expected = self._call([column.take(audited).to_pylist() or [""] for column in columns], options)
            with self._bare_backend() as (backend, truncation, padding):
                layout = Layout.of(backend, len(columns), options.get("add_special_tokens", True), truncation, padding)
                self._load_fast_backend(backend, columns)
                while True:
                    tokens = [self._fast.ids(c, backend) if self._fast else own_ids(backend, c) for c in columns]
                    if (
                        not len(audited)
                        or _as_lists(layout, [each.take(audited) for each in tokens], expected) == expected
                    ):
                        return layout.apply(tokens, batch_sizes, list(expected))
                    self._drop_fast_backend()

    def _call(self, texts: list[list[str]], options: Mapping[str, Any]) -> dict[str, list[list[int]]]:
        try:
            return dict(self._tokenizer(*texts, **options))
        except Exception as error:  # tokenizers raises no narrower class.
            raise Unsupported(f"a tokenizer that raises {type(error).__name__}") from None

    @contextmanager
    def _bare_backend(self) -> Iterator[tuple[Any, Any, Any]]:
        """Yields the tokenizer's own back end without the last call's truncation and padding, and those two."""
        backend = self._tokenizer.backend_tokenizer
        truncation, padding = backend.truncation, backend.padding
        if backend.encode_special_tokens:
            raise Unsupported("a tokenizer that splits special tokens")
        try:
            backend.no_truncation()
            backend.no_padding()
            yield backend, truncation, padding
        finally:
            if truncation:
                backend.enable_truncation(**truncation)
            if padding:
                backend.enable_padding(**padding)

    def _load_fast_backend(self, backend: Any, columns: Sequence[pa.Array]) -> None:
        before, self._bytes_seen = self._bytes_seen, self._bytes_seen + sum(column.nbytes for column in columns)
        if before < _BYTES_BEFORE_A_FAST_BACKEND <= self._bytes_seen:
            self._fast = fast_backend(backend.to_str())

    def _drop_fast_backend(self) -> None:
        if self._fast is None:
            raise Unsupported("a tokenizer that lays its tokens out in another way")
        warnings.warn(
            f"{self._fast.package} gave other tokens than the tokenizer itself, which now redoes this batch and all "
            f"later ones. To redo earlier batches too, uninstall {self._fast.package} and pass "
            "load_from_cache_file=False.",
            stacklevel=2,
        )
        self._fast.is_trusted, self._fast = False, None


def _as_lists(layout: Layout, tokens: list[Tokens], names: Mapping[str, Any]) -> dict[str, list[list[int]]]:
    lengths, outputs = layout.apply(tokens, np.array([len(tokens[0].lengths)]), list(names))
    bounds = offsets_of(lengths)[1:-1]
    return {name: [row.tolist() for row in np.split(values, bounds)] for name, values in outputs.items()}
