"""The content of the libraries' objects whose pickles hold addresses, or change as they are used."""

import sys
from typing import Any

import pyarrow as pa

from lazyset.features import Features
from lazyset.features.media.base import Media
from lazyset.features.types import customs, leaves
from lazyset.plan.identity.columns import ColumnHasher

_TOKENIZER_NOTES = ("_tokenizer", "deprecation_warnings", "cache")


def loaded_class(module: str, name: str) -> Any:
    """Returns a class for `isinstance`. If its module was never imported, nothing is an instance of the result."""
    return getattr(sys.modules.get(module), "__dict__", {}).get(name, ())


def is_tokenizer(value: object) -> bool:
    """Tells whether it is a tokenizer of transformers."""
    return issubclass(type(value), loaded_class("transformers.tokenization_utils_base", "PreTrainedTokenizerBase"))


def is_tensor(value: object) -> bool:
    return issubclass(type(value), loaded_class("torch", "Tensor"))


def library_content(value: Any) -> object | None:
    """Returns simpler values that say all about this one, or None if its pickle does."""
    cls = type(value)
    if cls is Features:
        media = [(type(leaf), leaf.follows) for leaf in leaves(value) if isinstance(leaf, Media)]
        return value.to_dict(), media, *customs(value)
    if issubclass(cls, pa.Array | pa.ChunkedArray):
        return value.type, ColumnHasher().update(value).digest()
    if issubclass(cls, pa.Table | pa.RecordBatch):
        return value.schema, value.num_rows, value.columns
    if is_tensor(value):
        content = value.detach().cpu().contiguous().reshape(-1).view(sys.modules["torch"].uint8).numpy()
        return value.dtype, tuple(value.shape), value.device, value.requires_grad, content
    if is_tokenizer(value):
        return _tokenizer_content(value)
    if cls is loaded_class("tokenizers", "Tokenizer"):
        return value.to_str(), value.encode_special_tokens
    return None


def _tokenizer_content(tokenizer: Any) -> object:
    settings = {name: value for name, value in vars(tokenizer).items() if name not in _TOKENIZER_NOTES}
    if (backend := vars(tokenizer).get("_tokenizer")) is None:
        return settings
    # The text begins with truncation and padding, which each call sets anew.
    text = backend.to_str()
    return settings, text[text.index('"added_tokens"') :]
