"""Texts in several languages."""

from collections.abc import Iterable, Mapping
from typing import Any

from lazyset.features.named import described_by
from lazyset.features.types import List, NamedStruct, Value


@described_by("languages", "id")
class Translation(NamedStruct):
    """One text for each of `languages`: `{"en": "the cat", "fr": "le chat"}`."""

    def __init__(self, languages: Iterable[str], id: str | None = None) -> None:
        self.languages, self.id = _names(languages), id
        if not self.languages:
            raise ValueError("Translation needs at least one language.")
        super().__init__((language, Value("string")) for language in sorted(self.languages))

    def parameters(self) -> dict[str, Any]:
        return {"languages": list(self.languages)}


@described_by("languages", "num_languages", "id")
class TranslationVariableLanguages(NamedStruct):
    """Any number of texts in any of `languages`, or in any language at all if that is None.

    >>> TranslationVariableLanguages().encode_example({"fr": ["le chat", "la chatte"], "en": "the cat"})
    {'language': ['en', 'fr', 'fr'], 'translation': ['the cat', 'la chatte', 'le chat']}
    """

    def __init__(
        self, languages: Iterable[str] | None = None, num_languages: int | None = None, id: str | None = None
    ) -> None:
        self.languages, self.id = sorted(set(_names(languages or ()))) or None, id
        self.num_languages = len(self.languages) if self.languages else None
        if num_languages not in (None, self.num_languages):
            raise ValueError(f"num_languages is {num_languages}, but languages is {self.languages}. Leave it out.")
        super().__init__(language=List(Value("string")), translation=List(Value("string")))

    def parameters(self) -> dict[str, Any]:
        return {"languages": self.languages and list(self.languages), "num_languages": self.num_languages}

    def encode_example(self, translation_dict: Mapping[str, Any]) -> Mapping[str, Any]:
        """Returns parallel lists, sorted by language and then by text. A value that is in that form stays as it is."""
        if translation_dict.keys() == self.keys():
            return translation_dict
        pairs = sorted(
            (language, text)
            for language, texts in translation_dict.items()
            if texts is not None
            for text in ([texts] if isinstance(texts, str) else texts)
        )
        if self.languages and (unknown := [language for language, _ in pairs if language not in self.languages]):
            raise ValueError(f"{unknown[0]!r} is not among the languages {self.languages}")
        return {"language": [language for language, _ in pairs], "translation": [text for _, text in pairs]}


def _names(languages: Iterable[str]) -> list[str]:
    if isinstance(languages, str):
        raise TypeError(f"languages must be a list of names, not the string {languages!r}.")
    return [str(language) for language in languages]
