"""From each text's ids to a tokenizer's outputs: truncation, special tokens, padding and masks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from lazyset.features.arrays import Integers, offsets_of, runs

Outputs: TypeAlias = tuple[Integers, dict[str, np.ndarray]]
"""The number of tokens in each row, and each output's values for all rows, end to end."""


class Unsupported(Exception):
    """A call that only the tokenizer itself can answer."""


class Tokens(NamedTuple):
    """The ids of some texts."""

    starts: Integers
    lengths: Integers
    ids: np.ndarray

    @classmethod
    def packed(cls, lengths: Integers, ids: np.ndarray) -> "Tokens":
        return cls(offsets_of(lengths)[:-1], lengths, ids)

    def take(self, rows: Integers) -> "Tokens":
        return Tokens(self.starts[rows], self.lengths[rows], self.ids)

    def flat(self) -> np.ndarray:
        is_packed = self.lengths.sum() == len(self.ids) and np.array_equal(self.starts, offsets_of(self.lengths)[:-1])
        return self.ids if is_packed else self.ids[runs(self.starts, self.lengths)]


class _Slot(NamedTuple):
    """A place in every row: one special token, or all the tokens of the first text or the second."""

    text: int | None
    id: int
    type_id: int


@dataclass(frozen=True)
class Layout:
    slots: list[_Slot]
    truncation: Mapping[str, Any] | None
    padding: Mapping[str, Any] | None

    @classmethod
    def of(cls, backend: Any, texts: int, add_special_tokens: bool, truncation: Any, padding: Any) -> "Layout":
        """Returns the layout that the back end gives to a short text, or to a pair."""
        probe, slots = backend.encode(*["a"] * texts, add_special_tokens=add_special_tokens), []
        for text, group in groupby(zip(probe.sequence_ids, probe.ids, probe.type_ids, strict=True), lambda t: t[0]):
            slots += [_Slot(*token) for token in group][: None if text is None else 1]
        if sorted(slot.text for slot in slots if slot.text is not None) != list(range(texts)):
            raise Unsupported("a tokenizer that does not give each text once")
        return cls(slots, truncation, padding)

    def apply(self, texts: Sequence[Tokens], batch_sizes: Integers, names: Sequence[str]) -> Outputs:
        """Returns the outputs with these names."""
        texts = self._truncated(texts)
        counts = np.sum([text.lengths for text in texts], axis=0) + len(self.slots) - len(texts)
        lengths = self._padded(counts, batch_sizes)
        padding = self.padding or {"pad_id": 0, "pad_type_id": 0, "direction": "right"}
        # A row is a few runs, in each of which all outputs but the ids are constant.
        sizes = [np.ones_like(counts) if slot.text is None else texts[slot.text].lengths for slot in self.slots]
        marks = [(slot.id, slot.type_id, 1, slot.text is None, slot.text) for slot in self.slots]
        side = 0 if padding["direction"] == "left" else len(sizes)
        sizes.insert(side, lengths - counts)
        marks.insert(side, (padding["pad_id"], padding["pad_type_id"], 0, True, None))
        run_lengths = np.column_stack(sizes).ravel()

        def spread(values: Sequence[Any], dtype: Any) -> np.ndarray:
            return np.tile(np.array(values, dtype), len(counts)).repeat(run_lengths)

        ids, type_ids, attended, special, owners = zip(*marks, strict=True)
        flags = {"token_type_ids": type_ids, "attention_mask": attended, "special_tokens_mask": special}
        outputs = {name: spread(flags[name], np.int8) for name in names if name in flags}
        if len(self.slots) == 1 and not self.padding:
            outputs["input_ids"] = texts[0].flat()
        else:
            outputs["input_ids"] = spread(ids, np.int32)
            for number, text in enumerate(texts):
                outputs["input_ids"][spread([owner == number for owner in owners], bool)] = text.flat()
        if outputs.keys() != set(names):
            raise Unsupported("a tokenizer with other outputs")
        return lengths, {name: outputs[name] for name in names}

    def _truncated(self, texts: Sequence[Tokens]) -> Sequence[Tokens]:
        if self.truncation is None:
            return texts
        room = min(self.truncation["max_length"], 2**31) - (len(self.slots) - len(texts))
        if room < len(texts):
            raise Unsupported("a max_length that leaves no room for text")
        kept = _kept_lengths([text.lengths for text in texts], room, self.truncation["strategy"])
        from_left = self.truncation["direction"] == "left"
        return [
            Tokens(text.starts + (text.lengths - lengths) * from_left, lengths, text.ids)
            for text, lengths in zip(texts, kept, strict=True)
        ]

    def _padded(self, lengths: Integers, batch_sizes: Integers) -> Integers:
        if self.padding is None or not len(lengths):
            return lengths
        if (wanted := self.padding["length"]) is None:
            sizes = batch_sizes[batch_sizes > 0]
            wanted = np.maximum.reduceat(lengths, offsets_of(sizes)[:-1]).repeat(sizes)
        return np.maximum(lengths, wanted + -wanted % (self.padding["pad_to_multiple_of"] or 1))


def _kept_lengths(lengths: list[Integers], room: int, strategy: str) -> list[Integers]:
    excess = np.maximum(sum(lengths) - np.int64(room), 0)
    if not excess.any():
        return lengths
    if strategy == "longest_first" and len(lengths) == 2:
        # The shorter keeps all that fits in its half. Of two equal texts, the first counts as the shorter.
        is_first = lengths[0] <= lengths[1]
        shorter = np.minimum(np.minimum(*lengths), room // 2)
        longer = np.minimum(np.maximum(*lengths), room - shorter)
        return [np.where(is_first, shorter, longer), np.where(is_first, longer, shorter)]
    cut = int(strategy == "only_second")
    if cut >= len(lengths) or ((excess > 0) & (excess >= lengths[cut])).any():
        raise Unsupported("a text that is too short to truncate")
    return [each - excess * (number == cut) for number, each in enumerate(lengths)]
