"""CoNLL: a line for each token, and a blank line after each sentence. A row is a sentence, with a list per field."""

import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

import pyarrow as pa

from lazyset.errors import DataWarning
from lazyset.features import Features, List, Value
from lazyset.features.schema import storage_schema
from lazyset.io.text import TextBatch, TextReader
from lazyset.plan.source import Cursor, SourceBatch

Sentence = list[list[bytes]]

_SENTENCE_END = re.compile(rb"(?:\n|\r(?!\n))[ \t]*(?:\r?\n|\r(?=[^\n]))")
_PLAIN = {"column_names": ["tokens"], "delimiter": "", "comment_prefix": ""}
_UNIVERSAL = {
    "column_names": "id tokens lemma upos xpos feats head deprel deps misc".split(),
    "delimiter": "\t",
    "comment_prefix": "#",
}
"""What the CoNLL-U standard lays down."""


def _whole_sentences(text: bytes) -> int:
    return max((match.end() for match in _SENTENCE_END.finditer(text)), default=0)


class ConllReader(TextReader):
    name = "conll"
    extensions = (".conll", ".conllu")
    is_last_resort = parses_in_python = True
    defaults: ClassVar[Mapping[str, Any]] = {**TextReader.defaults, **dict.fromkeys(_PLAIN), "skip_docstart": True}

    @classmethod
    def checked_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        names = options.get("column_names")
        if names is not None and (isinstance(names, str) or not names or len(set(names)) < len(names)):
            raise ValueError(f"column_names must be a list with a different name for each field, not {names!r}.")
        return super().checked_options(options)

    @cached_property
    def _dialect(self) -> dict[str, Any]:
        usual = _UNIVERSAL if self.file.extension == ".conllu" else _PLAIN
        return {name: usual[name] if self.options[name] is None else self.options[name] for name in usual}

    @property
    def features(self) -> Features:
        return Features({name: List(Value("string")) for name in self._dialect["column_names"]})

    def scan(self, columns: Sequence[str] | None, start: Cursor, expected: Features) -> Iterator[SourceBatch]:
        offset, row, line = start.bookmark or (0, 0, 0)
        features, told = self.features, set[bool]()
        for batch in self.batches(offset, line, _whole_sentences):
            sentences = self._sentences(batch, told)
            lists = {
                name: [[token[place] for token in sentence] for sentence in sentences]
                for place, name in enumerate(features)
            }
            table = pa.table(lists, storage_schema(features))
            yield SourceBatch(table, features, Cursor(row, (batch.offset, row, batch.line)))
            row += len(sentences)

    def _sentences(self, batch: TextBatch, told: set[bool]) -> list[Sentence]:
        """Returns the fields of each sentence's tokens. `told` keeps long and short lines to one warning each."""
        width, delimiter = len(self._dialect["column_names"]), self._dialect["delimiter"].encode() or None
        starts = [self._dialect["comment_prefix"].encode(), b"-DOCSTART-" * bool(self.options["skip_docstart"])]
        skipped = tuple(filter(None, starts))
        sentences: list[Sentence] = [[]]
        # As bytes, so that a no-break space is part of its token.
        for number, line in enumerate(batch.text.splitlines(), batch.line + 1):
            if not line.strip():
                sentences.append([])
            elif not line.startswith(skipped):
                fields = line.split(delimiter)
                if len(fields) != width:
                    is_long = len(fields) > width
                    if is_long not in told and (not is_long or any(fields[width:])):
                        told.add(is_long)
                        self._warn(number, len(fields), width)
                    fields += [b""] * (width - len(fields))
                sentences[-1].append(fields)
        return list(filter(None, sentences))

    def _warn(self, line: int, found: int, width: int) -> None:
        outcome = "The further ones were left out" if found > width else "The missing ones were read as ''"
        warnings.warn(
            f"{str(self.file)!r}, line {line}: the number of fields is {found}, not {width}. {outcome}, here and in "
            "any such line. Name every field with column_names=, and check delimiter= and comment_prefix=.",
            DataWarning,
            stacklevel=2,
        )
