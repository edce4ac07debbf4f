"""A `DatasetDict` from the files of each split."""

from collections.abc import Mapping
from typing import Any

from lazyset.api.dicts.base import Splits
from lazyset.features import Feature
from lazyset.loading.entry import from_files


class Importing(Splits):
    @staticmethod
    def from_csv(
        path_or_paths: Mapping[str, Any],
        features: Mapping[str, Feature] | None = None,
        cache_dir: str | None = None,
        keep_in_memory: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Returns a `DatasetDict` from each split's paths, which are opened together as by `Dataset.from_csv`."""
        return _from_files("csv", path_or_paths, features, cache_dir, keep_in_memory, **kwargs)

    @staticmethod
    def from_json(
        path_or_paths: Mapping[str, Any],
        features: Mapping[str, Feature] | None = None,
        cache_dir: str | None = None,
        keep_in_memory: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Returns a `DatasetDict` from each split's paths, which are opened together as by `Dataset.from_json`."""
        return _from_files("json", path_or_paths, features, cache_dir, keep_in_memory, **kwargs)

    @staticmethod
    def from_parquet(
        path_or_paths: Mapping[str, Any],
        features: Mapping[str, Feature] | None = None,
        cache_dir: str | None = None,
        keep_in_memory: bool = False,
        columns: list[str] | None = None,
        **kwargs: Any,
    ) -> Any:
        """Returns a `DatasetDict` from each split's paths, which are opened together as by `Dataset.from_parquet`."""
        return _from_files("parquet", path_or_paths, features, cache_dir, keep_in_memory, columns=columns, **kwargs)

    @staticmethod
    def from_text(
        path_or_paths: Mapping[str, Any],
        features: Mapping[str, Feature] | None = None,
        cache_dir: str | None = None,
        keep_in_memory: bool = False,
        **kwargs: Any,
    ) -> Any:
        """Returns a `DatasetDict` from each split's paths, which are opened together as by `Dataset.from_text`."""
        return _from_files("text", path_or_paths, features, cache_dir, keep_in_memory, **kwargs)


def _from_files(
    format: str, paths: Any, features: Any, cache_dir: str | None, in_memory: bool, /, split: Any = None, **options: Any
) -> Any:
    return from_files(format, paths, split, options, features=features, cache_dir=cache_dir, keep_in_memory=in_memory)
