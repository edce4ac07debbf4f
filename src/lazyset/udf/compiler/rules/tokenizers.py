"""Rules for the tokenizers of transformers. However the function calls one, all its rows are encoded together."""

import inspect
from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from lazyset.algorithms.tokens import Encoder, Unsupported, has_stock_code
from lazyset.features.arrays import Integers
from lazyset.udf.compiler.conversion import python_values
from lazyset.udf.compiler.frame import Frame
from lazyset.udf.compiler.merging import spans_of
from lazyset.udf.compiler.rules.operands import present, truth
from lazyset.udf.compiler.rules.table import Known, apply, rule
from lazyset.udf.compiler.values import (
    NONE,
    Birth,
    Constant,
    Dict,
    Held,
    Scalars,
    Sequence,
    Spans,
    Untranslatable,
    Value,
    from_numpy,
)

_TOKENIZING = "padding", "truncation", "max_length"
_RENDERING = {"add_generation_prompt", "chat_template", "continue_final_message", "enable_thinking"}


@rule(".__call__", Known(), object, keywords=True)
@rule(".__call__", Known(), object, object, keywords=True)
def _call(frame: Frame, tokenizer: Any, text: Value, /, *pair: Value, **options: Value) -> Value | None:
    pairs = [each for each in (*pair, options.pop("text_pair", NONE)) if each.kind is not type(None)]
    if not has_stock_code(tokenizer) or len(pairs) > 1 or any(each.kind is not text.kind for each in pairs):
        return None
    if text.kind is str:
        for each in pairs:  # For a single text, an empty pair counts as none.
            frame.guard(truth(frame, each))
        return Dict(_encoded(frame, tokenizer, [text, *pairs], np.ones(frame.length, np.int64), options), Mapping)
    if text.kind is not list:
        return None
    batches = [spans_of(each, frame.length) for each in (text, *pairs)]
    sizes = batches[0].lengths
    if any(batch.flat.kind is not str or not np.array_equal(batch.lengths, sizes) for batch in batches):
        return None
    frame.guard(sizes > 0)
    outputs = _encoded(frame.inner(batches[0].owners), tokenizer, [batch.flat for batch in batches], sizes, options)
    return Dict({name: Sequence(Spans.packed(sizes, lists)) for name, lists in outputs.items()}, Mapping)


@rule(".encode", Known(), str, keywords=True)
def _encode(frame: Frame, tokenizer: Any, text: Value, /, **options: Value) -> Value | None:
    outputs = _call(frame, tokenizer, text, **options)
    return outputs and apply(frame, "item", outputs, Constant("input_ids"))


@rule(".apply_chat_template", Known(), list, keywords=True)
def _chat(frame: Frame, tokenizer: Any, messages: Value, /, **given: Value) -> Value | None:
    options = _constants(given)
    is_tokenized, as_dict = options.pop("tokenize", True), options.pop("return_dict", None)
    tokenizing = {name: Constant(options.pop(name)) for name in _TOKENIZING if name in options}
    if not has_stock_code(tokenizer) or options.keys() - _RENDERING:
        return None
    if is_tokenized and getattr(tokenizer, "sanitize_control_tokens", False):
        return None
    texts = _rendered(frame, partial(tokenizer.apply_chat_template, tokenize=False, **options), messages)
    if not is_tokenized:
        return texts
    outputs = _call(frame, tokenizer, texts, add_special_tokens=Constant(False), **tokenizing)
    as_dict = _returns_dict_by_default(tokenizer) if as_dict is None else as_dict
    return outputs if as_dict or outputs is None else apply(frame, "item", outputs, Constant("input_ids"))


def _rendered(frame: Frame, render: Any, messages: Value) -> Value:
    """Returns the text of each conversation. A row may hold one, or a list of them."""
    spans = spans_of(messages, frame.length)
    frame.guard(spans.lengths > 0)
    if spans.flat.kind is list:
        return Sequence(Spans.packed(spans.lengths, _rendered(frame.inner(spans.owners), render, spans.flat)))
    if spans.flat.kind is not dict:
        raise Untranslatable("messages that are not dicts")
    conversations = list(python_values(messages, frame.length))
    try:  # One call for all of them saves a third of the time.
        return Scalars(pa.array(render(conversations) if conversations else [], pa.large_string()), str)
    except Exception:
        raise Untranslatable("a conversation that the template refuses") from None


def _returns_dict_by_default(tokenizer: Any) -> bool:
    return bool(inspect.signature(tokenizer.apply_chat_template).parameters["return_dict"].default)


def _encoded(
    frame: Frame, tokenizer: Any, texts: list[Value], batch_sizes: Integers, options: dict[str, Value]
) -> dict[str, Held]:
    """Returns each of the tokenizer's outputs. `batch_sizes` tells which rows are padded to one length."""
    kept, frame.evaluation.uses_threads = frame.evaluation.kept, True
    if (Encoder, id(tokenizer)) not in kept:
        kept[Encoder, id(tokenizer)] = Encoder(tokenizer)
    columns = [present(frame, text).array for text in texts]
    try:
        lengths, outputs = kept[Encoder, id(tokenizer)].encode(columns, batch_sizes, _constants(options))
    except Unsupported as reason:
        raise Untranslatable(str(reason)) from None
    return {
        name: Sequence(Spans.packed(lengths, from_numpy(values)), birth=Birth(is_unique=True))
        for name, values in outputs.items()
    }


def _constants(options: dict[str, Value]) -> dict[str, Any]:
    known = {name: value.value for name, value in options.items() if isinstance(value, Constant)}
    if len(known) < len(options):
        raise Untranslatable("a tokenizer's option that differs between rows")
    return known
