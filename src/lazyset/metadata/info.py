"""What is known about a dataset besides its rows."""

import copy
import json
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass, fields, is_dataclass
from functools import total_ordering
from typing import Any

from lazyset.features import Features
from lazyset.features.named import Disguised
from lazyset.metadata.records import brief_repr, known_fields
from lazyset.metadata.splits import SplitDict, SplitInfo
from lazyset.store.file_systems import make_folder

INFO_FILE = "dataset_info.json"
TEXTS = ("description", "citation", "homepage", "license")
_VERSION = re.compile(r"(\d+)\.(\d+)\.(\d+)")


@total_ordering
@dataclass(repr=False, eq=False)
class Version:
    """`major.minor.patch`, all three read from `version_str`. It compares with other versions and with their text."""

    version_str: str
    description: str | None = None
    major: int | None = None
    minor: int | None = None
    patch: int | None = None

    def __post_init__(self) -> None:
        if not (match := _VERSION.fullmatch(self.version_str)):
            raise ValueError(f"{self.version_str!r} is not a version. Write three numbers, such as '1.0.0'.")
        self.major, self.minor, self.patch = map(int, match.groups())

    @classmethod
    def from_dict(cls, dic: Mapping[str, Any]) -> "Version":
        """Returns the version that an entry of dataset_info.json describes."""
        return cls(**known_fields(cls, dic))

    @property
    def tuple(self) -> Any:
        """Returns `(major, minor, patch)`."""
        return self.major, self.minor, self.patch

    def __repr__(self) -> str:
        return f"{self.major}.{self.minor}.{self.patch}"

    def __hash__(self) -> int:
        return hash(repr(self))

    def __eq__(self, other: object) -> bool:
        if isinstance(other, str) and _VERSION.fullmatch(other):
            other = Version(other)
        return isinstance(other, Version) and self.tuple == other.tuple

    def __lt__(self, other: object) -> bool:
        other = Version(other) if isinstance(other, str) else other
        return self.tuple < other.tuple if isinstance(other, Version) else NotImplemented


@dataclass
class SupervisedKeysData:
    """The names of the input column and of the target column."""

    input: str = ""
    output: str = ""


@dataclass(repr=False)
class DatasetInfo(Disguised):
    """A dataset's description. `features`, `splits`, `version` and `supervised_keys` may be given as plain values."""

    description: str = ""
    citation: str = ""
    homepage: str = ""
    license: str = ""
    features: Features | None = None
    post_processed: Any = None
    supervised_keys: Any = None
    builder_name: str | None = None
    dataset_name: str | None = None
    config_name: str | None = None
    version: Any = None
    splits: Any = None
    download_checksums: dict[str, Any] | None = None
    download_size: int | None = None
    post_processing_size: int | None = None
    dataset_size: int | None = None
    size_in_bytes: int | None = None

    __repr__ = brief_repr

    def __post_init__(self) -> None:
        if self.features is not None and not isinstance(self.features, Features):
            self.features = _as_features(self.features)
        if self.splits is not None and not isinstance(self.splits, SplitDict):
            self.splits = SplitDict.from_split_dict(self.splits)
        if isinstance(self.version, Mapping):
            self.version = Version.from_dict(self.version)
        elif self.version is not None and not isinstance(self.version, Version):
            self.version = Version(str(self.version))
        if isinstance(self.supervised_keys, Mapping):
            self.supervised_keys = SupervisedKeysData(**self.supervised_keys)
        elif isinstance(self.supervised_keys, list | tuple):
            self.supervised_keys = SupervisedKeysData(*self.supervised_keys)

    @classmethod
    def from_dict(cls, dataset_info_dict: Mapping[str, Any]) -> "DatasetInfo":
        """Returns the info that `to_dict` described. Unknown keys, from other versions of `datasets`, are skipped."""
        return cls(**known_fields(cls, dataset_info_dict))

    def to_dict(self) -> dict[str, Any]:
        """Returns the content of dataset_info.json: plain JSON values, without the fields that are None."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: _plain(value) for name, value in values.items() if value is not None}

    @classmethod
    def from_directory(
        cls, dataset_info_dir: str | os.PathLike[str], storage_options: Mapping[str, Any] | None = None
    ) -> "DatasetInfo":
        """Reads dataset_info.json from a folder, which may be a URL that fsspec opens."""
        system, folder = _located(dataset_info_dir, storage_options)
        return cls.from_dict(json.loads(system.cat_file(f"{folder}/{INFO_FILE}")))

    def write_to_directory(
        self,
        dataset_info_dir: str | os.PathLike[str],
        pretty_print: bool = False,
        storage_options: Mapping[str, Any] | None = None,
    ) -> None:
        """Writes dataset_info.json, and LICENSE if there is a license."""
        text = json.dumps(self.to_dict(), indent=4 if pretty_print else None)
        system, folder = _located(dataset_info_dir, storage_options)
        make_folder(folder, system)
        system.pipe_file(f"{folder}/{INFO_FILE}", text.encode())
        if self.license:
            system.pipe_file(f"{folder}/LICENSE", self.license.encode())

    @classmethod
    def from_merge(cls, dataset_infos: Iterable["DatasetInfo | None"]) -> "DatasetInfo":
        """Returns a copy if all are equal, or else their distinct descriptions, citations, homepages and licenses."""
        infos = [info for info in dataset_infos if info is not None]
        if infos and all(info == infos[0] for info in infos):
            return infos[0].copy()
        texts = {name: dict.fromkeys(filter(None, (getattr(info, name) for info in infos))) for name in TEXTS}
        return cls.from_dict({name: "\n\n".join(distinct).strip() for name, distinct in texts.items()})

    def update(self, other_dataset_info: "DatasetInfo", ignore_none: bool = True) -> None:
        """Takes copies of the other's fields."""
        for name, value in vars(other_dataset_info).items():
            if value is not None or not ignore_none:
                setattr(self, name, copy.deepcopy(value))

    def copy(self) -> "DatasetInfo":
        """Returns a deep copy."""
        return copy.deepcopy(self)


class InfoField:
    """A dataset's attribute that reads the one of the same name in its info."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name
        self.__doc__ = f"The `{name}` of `info`. Nothing is read or run."

    def __get__(self, view: Any, owner: type | None = None) -> Any:
        return self if view is None else getattr(view._info, self._name)


def _as_features(given: Any) -> Features:
    try:
        return Features(given)
    except TypeError:
        return Features.from_dict(given.to_dict() if hasattr(given, "to_dict") else given)


def _plain(value: Any) -> Any:
    if isinstance(value, Features | SplitInfo):
        return value.to_dict()
    if isinstance(value, Mapping):
        return {str(key): _plain(member) for key, member in value.items()}
    if is_dataclass(value) and not isinstance(value, type):
        return {name: member for name, member in asdict(value).items() if member is not None}
    return value


def _located(folder: str | os.PathLike[str], storage_options: Mapping[str, Any] | None) -> tuple[Any, str]:
    from fsspec.core import url_to_fs

    if not folder:
        raise ValueError(f"Name the folder of {INFO_FILE}. For the current one, pass '.'.")
    return url_to_fs(os.fspath(folder), **(storage_options or {}))
