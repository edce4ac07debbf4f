"""The functions behind `tokenize`. They are proved and compiled as a user's are.

A stream's state knows them by their code, so a change to that breaks stored states.
"""

import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from functools import partial
from inspect import signature
from typing import Any

_UNLISTED = "add_prefix_space", "split_special_tokens"


def tokenizing_function(tokenizer: Any, options: Mapping[str, Any], *, is_chat: bool) -> Callable[..., Any]:
    """Returns a function of a text, a pair of texts or a conversation, which gives the tokenizer's outputs."""
    if not (callable(tokenizer) and hasattr(tokenizer, "apply_chat_template")):
        raise TypeError(
            f"tokenize takes a tokenizer of transformers, not a {type(tokenizer).__name__}. "
            "Load one with AutoTokenizer.from_pretrained, or use map."
        )
    if not (options.get("tokenize", True) and options.get("return_dict", True)):
        raise ValueError("tokenize always gives columns of tokens. For anything else, map apply_chat_template.")
    if options.get("return_tensors") or options.get("return_overflowing_tokens"):
        raise ValueError(
            "tokenize gives one list of tokens for each row. For tensors use with_format, and for overflowing tokens "
            "map(..., batched=True)."
        )
    _require_known(tokenizer, options, is_chat=is_chat)
    if not is_chat:
        return partial(tokenize, tokenizer, **options)
    options = {name: value for name, value in options.items() if name not in ("tokenize", "return_dict")}
    is_usual = options.keys() <= tokenize_chat.__kwdefaults__.keys()  # type: ignore[union-attr]
    return partial(tokenize_chat if is_usual else tokenize_any_chat, tokenizer, **options)


def _require_known(tokenizer: Any, options: Mapping[str, Any], *, is_chat: bool) -> None:
    """Raises for an option that the tokenizer would pass over. A chat template may take any variable of its own."""
    known = [*signature(tokenizer.apply_chat_template if is_chat else tokenizer.__call__).parameters, *_UNLISTED]
    template = str(tokenizer.chat_template) + str(options.get("chat_template")) if is_chat else ""
    if unknown := [name for name in options if name not in known and not re.search(rf"\b{name}\b", template)]:
        close = get_close_matches(unknown[0], known, n=1, cutoff=0.8)
        advice = f"Did you mean {close[0]!r}?" if close else "For the options of map, map the tokenizer yourself."
        raise TypeError(f"tokenize passes its options to the tokenizer, which has no {unknown[0]!r}. {advice}")


def tokenize(tokenizer: Any, /, *texts: str, **options: Any) -> Any:
    return tokenizer(*texts, **options)


def tokenize_chat(
    tokenizer: Any,
    messages: list[dict[str, Any]],
    *,
    add_generation_prompt: bool = False,
    continue_final_message: bool = False,
    padding: bool | str = False,
    truncation: bool | str = False,
    max_length: int | None = None,
) -> Any:
    """Returns a conversation's tokens. The options are spelled out, so the proof sees that none names a template."""
    return tokenizer.apply_chat_template(
        messages,
        return_dict=True,
        add_generation_prompt=add_generation_prompt,
        continue_final_message=continue_final_message,
        padding=padding,
        truncation=truncation,
        max_length=max_length,
    )


def tokenize_any_chat(tokenizer: Any, messages: list[dict[str, Any]], /, **options: Any) -> Any:
    return tokenizer.apply_chat_template(messages, return_dict=True, **options)
