"""One version of a Lance dataset, read fragment by fragment."""

import os
import posixpath
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cached_property
from typing import Any, ClassVar

import pyarrow as pa

from lazyset.errors import LazysetError
from lazyset.extras import require
from lazyset.features import Features
from lazyset.features.arrays import make_table
from lazyset.features.cast import conform
from lazyset.features.schema import pick
from lazyset.io.formats.lance.folder import LanceFolder
from lazyset.io.fs.files import DataFile
from lazyset.io.limits import LimitError, check_features
from lazyset.io.local_copy import copied, entry_for
from lazyset.io.reader import Reader
from lazyset.plan.source import Cursor, SourceBatch

_BLOB, _EXTERNAL_BLOB = "lance.blob.v2", 3
_BLOBS_AT_ONCE = 16
_COPY_IT_IN = "lazyset opens nothing outside the folder, so write a copy of the dataset that holds all its data."


class LanceReader(Reader):
    name = "lance"
    extensions = (".lance",)
    is_last_resort = True
    defaults: ClassVar[Mapping[str, Any]] = {"version": None}
    needless = ("batch_size",)

    file: LanceFolder

    def __init__(
        self, file: DataFile, options: Mapping[str, Any] | None = None, declared: Features | None = None
    ) -> None:
        super().__init__(file, options, declared)
        if not isinstance(file, LanceFolder):
            way_out = "Give the folder that holds `_versions`, on a file system that can list it."
            raise self.unreadable("its versions", "this is not the folder of a Lance dataset", way_out)
        if (version := self.options["version"]) is not None:
            if type(version) is not int or version not in file.manifests:
                way_out = f"Pass version= with one that it has, from {min(file.manifests)} to {max(file.manifests)}."
                raise self.unreadable("its versions", f"there is no version {version!r}", way_out)
            self.file = file.at(version)
            self.file.stamp  # noqa: B018  From now on a change is noticed.

    @cached_property
    def features(self) -> Features:
        with self._reported("its manifest"):
            schema = self._dataset().schema
            fields = [field.with_type(pa.large_binary()) if _is_blob(field) else field for field in schema]
            check_features(features := Features.from_arrow_schema(pa.schema(fields, schema.metadata)))
        return features

    def scan(self, columns: Sequence[str] | None, start: Cursor, expected: Features) -> Iterator[SourceBatch]:
        features = pick(self.features, [name for name in self.features if columns is None or name in columns])
        row = 0
        with self._reported("its manifest"):
            dataset = self._dataset()
        yield SourceBatch(conform(make_table({}, 0), features), features, start)
        for fragment in dataset.get_fragments():
            with self._reported(f"fragment {fragment.fragment_id}"):
                if (end := row + fragment.count_rows()) > start.row:
                    row = max(row, start.row)
                    for table in self._tables(dataset, fragment, list(features), row - end + fragment.count_rows()):
                        yield SourceBatch(conform(table, features, row), features, Cursor(row))
                        row += table.num_rows
                row = end

    def _tables(self, dataset: Any, fragment: Any, names: list[str], offset: int) -> Iterator[pa.Table]:
        paths = [file.path for file in fragment.data_files()]
        if any(f"data/{path}" not in self.file.members for path in paths):
            raise LimitError(f"not all of its files {paths} are in the folder `data`", "Copy the whole dataset again.")
        # Large blobs lie in a folder that is named after their data file.
        self._fetch(tuple(f"data/{posixpath.splitext(path)[0]}" for path in paths))
        blobs = [name for name in names if _is_blob(dataset.schema.field(name))]
        for batch in fragment.to_batches(columns=_literally(blobs)) if blobs else ():
            for name, described in zip(blobs, batch.columns, strict=True):
                if _EXTERNAL_BLOB in described.field("kind").to_pylist():
                    raise LimitError(f"column {name!r} refers to other files", _COPY_IT_IN)
        has_blobs = blobs or any(b"lance-encoding:blob" in (dataset.schema.field(n).metadata or ()) for n in names)
        size = {"batch_size": _BLOBS_AT_ONCE} if has_blobs else {"batch_size_bytes": self.batch_bytes}
        for batch in fragment.to_batches(
            columns=_literally(names),
            with_row_address=not names,
            offset=offset,
            blob_handling="all_binary",
            batch_readahead=2,
            **size,
        ):
            yield make_table(dict(zip(names, batch.columns, strict=False)), batch.num_rows)

    def _dataset(self) -> Any:
        lance = require("lance", "lance")
        self.file.verify()
        root = self._fetch((self.file.manifests[self.file.version], "_deletions/"))
        dataset = lance.dataset(root, version=self.file.version)
        if dataset.base_paths():
            raise LimitError("it keeps data in other places, as a shallow clone does", _COPY_IT_IN)
        return dataset

    def _fetch(self, prefixes: tuple[str, ...]) -> str:
        """Returns a local folder that has at least the files whose paths begin so.

        Lance's own client is never given a URL, as it knows neither the caller's credentials nor the retry settings.
        """
        if not self.file.fs:
            return self.file.path
        entry = entry_for(self.file, self)
        for name, member in self.file.members.items():
            if name.startswith(prefixes) and ".." not in name.split("/"):
                copied(member, entry, f"dataset/{name}")
        return os.fspath(entry / "dataset")

    @contextmanager
    def _reported(self, where: str) -> Iterator[None]:
        try:
            yield
        except (LazysetError, PermissionError):
            raise
        except (OSError, RuntimeError, ValueError, pa.ArrowException) as error:
            raise self.unreadable(where, error) from None


def _is_blob(field: pa.Field) -> bool:
    return getattr(field.type, "extension_name", None) == _BLOB


def _literally(names: Iterable[str]) -> list[str]:
    """Returns the names in quotes, since Lance parses them as expressions."""
    return ["`" + name.replace("`", "``") + "`" for name in names]
