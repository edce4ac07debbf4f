"""The functions behind `tokenize`. They are proved and compiled as a user's are.

A stream's state knows them by their code, so a change to that breaks stored states.
"""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any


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
    if not is_chat:
        return partial(tokenize, tokenizer, **options)
    options = {name: value for name, value in options.items() if name not in ("tokenize", "return_dict")}
    is_usual = options.keys() <= tokenize_chat.__kwdefaults__.keys()  # type: ignore[union-attr]
    return partial(tokenize_chat if is_usual else tokenize_any_chat, tokenizer, **options)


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
