"""A media column as a function's input: each row's value is decoded when that row asks for it."""

import copy
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from lazyset.features import Feature, Image
from lazyset.features.media.base import Media
from lazyset.features.same import same_values
from lazyset.plan.steps import Call


class MediaValues(Sequence[Any]):
    def __init__(self, column: pa.ChunkedArray, feature: Feature, call: Call) -> None:
        self._column, self._feature, self._presenter = column, feature, call.presenter
        self._stays_as_it_is = isinstance(feature, Image) and call.presenter.name is None and not call.may_edit_images
        self.given: dict[int, Any] = {}
        self._checksums: dict[int, object] = {}

    def __len__(self) -> int:
        return len(self._column)

    def __getitem__(self, index: Any) -> Any:
        if index not in self.given:
            self.given[index] = value = self._decoded(range(len(self))[index])
            is_watched = value is not None and self._presenter.name is None and not self._stays_as_it_is
            if isinstance(self._feature, Media) and is_watched:
                self._checksums[index] = self._feature.checksum(value)
        return self.given[index]

    def of_rows(self, rows: Sequence[int]) -> "MediaValues":
        """Returns these rows, with what has been decoded of them."""
        some = copy.copy(self)
        some._column = self._column.take(pa.array(rows, pa.int64()))
        some.given = {new: self.given[old] for new, old in enumerate(rows) if old in self.given}
        some._checksums = {new: self._checksums[old] for new, old in enumerate(rows) if old in self._checksums}
        return some

    def forget(self, index: int) -> None:
        self.given.pop(index, None)

    def was_edited(self, index: int) -> bool:
        if self._stays_as_it_is:
            return False
        if isinstance(self._feature, Media) and index in self._checksums:
            return self._feature.checksum(self.given[index]) != self._checksums[index]
        return not same_values(self.given[index], self._decoded(index))

    def _decoded(self, index: int) -> Any:
        return self._presenter.values(self._column.slice(index, 1), self._feature)[0]
