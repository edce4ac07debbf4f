"""MinHash signatures, kept by the identity of their text, so that rows which were signed once are only looked up."""

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property

import numpy as np
import pyarrow as pa
import xxhash

from lazyset.config import BATCH_BYTES, cache_folder
from lazyset.plan.identity import identity_of
from lazyset.plan.identity.columns import IDENTITY_BYTES, group_identities
from lazyset.store import entries
from lazyset.store.folder import Folder

_VERSION = 1
_LEAST_BYTES = 1 << 18
"""Fewer bytes of text are not worth a file."""

Sign = Callable[[pa.ChunkedArray], np.ndarray]


class _File:
    """Sorted identities, and then their signatures. Its name is its checksum."""

    def __init__(self, name: str, content: pa.Buffer, width: int) -> None:
        self._name, self._content = name, content
        count = len(content) // (IDENTITY_BYTES + 2 * width)
        self.identities = np.frombuffer(content, f"S{IDENTITY_BYTES}", count)
        self.signatures = np.frombuffer(content, np.uint16, count * width, count * IDENTITY_BYTES).reshape(-1, width)

    @cached_property
    def is_intact(self) -> bool:
        return self._name == _name_for(self._content)


class SignatureStore:
    """The signatures of one way of signing, which `manner` identifies. Call `flush` after the last texts."""

    def __init__(self, manner: object, width: int, sign: Sign) -> None:
        self._entry = cache_folder("results") / identity_of("signatures", _VERSION, manner)
        self._folder, self._width, self._sign = Folder(str(self._entry)), width, sign
        self._pending: list[tuple[np.ndarray, np.ndarray]] = []
        self._bytes_seen = 0

    def sign(self, texts: pa.ChunkedArray) -> np.ndarray:
        """Returns a signature for each of the texts, and computes only those that are not stored."""
        self._bytes_seen += texts.nbytes
        if not len(texts):
            return self._sign(texts)
        identities = group_identities([texts.cast(pa.large_string())], np.arange(len(texts) + 1), "")
        signatures, lacking = np.empty((len(texts), self._width), np.uint16), np.argsort(identities)
        for file in self._files:
            places = np.searchsorted(file.identities, identities[lacking]).clip(max=len(file.identities) - 1)
            if (is_there := file.identities[places] == identities[lacking]).any() and file.is_intact:
                signatures[lacking[is_there]] = file.signatures[places[is_there]]
                lacking = lacking[~is_there]
        if len(lacking := np.sort(lacking)):
            signatures[lacking] = self._sign(texts if len(lacking) == len(texts) else texts.take(lacking))
            self._pending.append((identities[lacking], signatures[lacking]))
        if sum(each.nbytes for _, each in self._pending) > 2 * BATCH_BYTES:
            self.flush()
        return signatures

    def flush(self) -> None:
        """Writes the new signatures. If it cannot, they are merely computed again next time."""
        if not self._pending or self._bytes_seen < _LEAST_BYTES:
            return
        identities, signatures = map(np.concatenate, zip(*self._pending, strict=True))
        order, self._pending = np.argsort(identities), []
        content = identities[order].tobytes() + signatures[order].tobytes()
        with suppress(OSError):
            self._folder.write(entries.LABEL, b"signatures for near-duplicates")
            self._folder.write(_name_for(content), content)
            entries.note_growth(len(content))

    @cached_property
    def _files(self) -> list[_File]:
        entries.use(self._entry, self)
        files = []
        for name in (name for name in self._folder.names() if name.endswith(".signatures")):
            with suppress(OSError, ValueError):
                files.append(_File(name, self._folder.read(name), self._width))
        return [file for file in files if len(file.identities)]


def _name_for(content: bytes | pa.Buffer) -> str:
    return f"{xxhash.xxh3_64_hexdigest(content)}.signatures"
