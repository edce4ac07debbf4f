"""What the media features share."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from importlib import import_module
from typing import Any, ClassVar, Literal, TypeAlias

import pyarrow as pa

from lazyset.errors import MediaError
from lazyset.features.named import Named

Stored: TypeAlias = dict[str, Any]
"""A stored file is a dict of `bytes` and `path`, of which one may be None."""


def _no_reader(url: str) -> bytes:
    raise NotImplementedError(url)


class Urls:
    read: Callable[[str], bytes] = _no_reader
    """Returns a URL's content. The file layer sets it, since this layer may not import that one."""


@dataclass(eq=False)
class Media(Named, ABC):
    extensions: ClassVar[tuple[str, ...]]
    pa_type: ClassVar[pa.DataType] = pa.struct({"bytes": pa.binary(), "path": pa.string()})
    dtype: ClassVar[str] = "dict"

    follows: ClassVar[Literal["urls", "paths", "nothing"]] = "urls"
    """How far a stored path may lead. A feature that a file declared, and not the user, gets less.

    It is set on the instance, but is no field: it must not be saved, or it could be claimed by a file.
    """

    def __call__(self) -> pa.DataType:
        return self.pa_type

    @property
    def decodes(self) -> bool:
        return bool(vars(self)["decode"])

    def parameters(self) -> dict[str, Any]:
        """Returns the arguments that differ from their defaults."""
        settable = (each for each in fields(self) if each.init and each.name != "id")
        return {each.name: getattr(self, each.name) for each in settable if getattr(self, each.name) != each.default}

    def encode_example(self, value: Any) -> Stored:
        """Returns the stored form of a path, a file's bytes, a stored form, or a decoded value."""
        if isinstance(value, str | os.PathLike):
            return {"bytes": None, "path": os.fspath(value)}
        if isinstance(value, bytes | bytearray | memoryview):
            return {"bytes": bytes(value), "path": None}
        if isinstance(value, Mapping) and value and value.keys() <= {"bytes", "path"}:
            return {"bytes": value.get("bytes"), "path": value.get("path")}
        return self._encode(value)

    def decode_example(self, value: Stored, token_per_repo_id: object = None) -> Any:
        """Returns the decoded value. `token_per_repo_id` is ignored: a URL is read with its dataset's credentials."""
        if value["bytes"] is None and value["path"] is None:
            return None
        content = self.content(value)
        try:
            return self._decode(content, value)
        except (ImportError, MemoryError):
            raise
        except Exception as error:
            name, kind = repr(value["path"]) if value["path"] else "A value", type(self).__name__
            raise self._failure(
                f"{name} cannot be decoded as {kind}: {error}. To find such rows, cast to {kind}(decode=False)."
            ) from error

    def cast_storage(self, storage: pa.Array | pa.ChunkedArray) -> pa.Array:
        """Returns the stored forms for an Arrow array of anything that `encode_example` takes."""
        return pa.array(
            [None if value is None else self.encode_example(value) for value in storage.to_pylist()], self.pa_type
        )

    def embed_storage(
        self,
        storage: pa.Array | pa.ChunkedArray,
        token_per_repo_id: object = None,
        local_files: bool = True,
        remote_files: bool = True,
    ) -> pa.Array:
        """Returns the stored forms with each file's bytes read in, and its path cut to its name."""

        def embedded(value: Stored | None) -> Stored | None:
            if value is None or value["path"] is None:
                return value
            if value["bytes"] is None and not (remote_files if "://" in value["path"] else local_files):
                return value
            # In a chained URL the file comes first, and the archive that holds it after.
            return {"bytes": self.content(value), "path": os.path.basename(value["path"].partition("::")[0])}

        return pa.array(list(map(embedded, storage.to_pylist())), self.pa_type)

    def content(self, value: Stored) -> bytes:
        if value["bytes"] is not None:
            return value["bytes"]
        path = value["path"]
        if self.follows == "nothing" or (self.follows == "paths" and "://" in path):
            raise MediaError(
                f"The data points to {path!r}, outside itself. If you trust it, say so with "
                f"cast_column(name, {type(self).__name__}())."
            )
        if "://" in path:
            return Urls.read(path)
        with open(path, "rb") as file:
            return file.read()

    def checksum(self, decoded: Any) -> object:
        """Returns something that changes if a decoded value is edited in place."""
        return None

    def _failure(self, message: str) -> Exception:
        return MediaError(message)

    @abstractmethod
    def _encode(self, value: Any) -> Stored: ...

    @abstractmethod
    def _decode(self, content: bytes, stored: Stored) -> Any: ...


def as_tensor(array: Any) -> Any:
    """Returns a torch tensor, as torchcodec gives in `datasets`, or without torch the numpy array itself."""
    try:
        return import_module("torch").from_numpy(array)
    except ImportError:
        return array
