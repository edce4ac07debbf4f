"""What a folder's file names tell: their format, and their splits."""

import posixpath
import re
from collections import Counter
from collections.abc import Callable, Collection, Mapping, Sequence

from lazyset.errors import UnknownFormatError
from lazyset.io.discovery.left_out import warn_left_out
from lazyset.io.discovery.locate import untarred
from lazyset.io.discovery.media_folder import MEDIA_FOLDERS
from lazyset.io.discovery.media_metadata import is_metadata
from lazyset.io.discovery.partitions import partition_of
from lazyset.io.discovery.splits import SHARD_NAME, SPLIT_WORDS
from lazyset.io.formats import READERS
from lazyset.io.fs.archives import TarMember
from lazyset.io.fs.files import DataFile


def format_names() -> list[str]:
    return [*READERS, *MEDIA_FOLDERS]


def extensions_of(format: str) -> tuple[str, ...]:
    return (MEDIA_FOLDERS[format][1] if format in MEDIA_FOLDERS else READERS[format]).extensions


def belongs(file: DataFile, format: str) -> bool:
    if format not in MEDIA_FOLDERS:
        return READERS[format].claims(file)
    return file.extension in extensions_of(format) or is_metadata(file)


def _usual_formats() -> list[str]:
    return [format for format in format_names() if format in MEDIA_FOLDERS or not READERS[format].is_last_resort]


def infer_format(files: Sequence[DataFile], where: str) -> str:
    """Returns the format that most of the files have. Metadata beside media does not count."""
    counted = [file for file in files if not is_metadata(file)] or files
    extensions = Counter(file.extension for file in counted)
    counts = {format: sum(extensions[extension] for extension in extensions_of(format)) for format in _usual_formats()}
    if not any(counts.values()):
        counts = {format: sum(map(reader.claims, counted)) for format, reader in READERS.items()}
    if not any(counts.values()):
        raise UnknownFormatError(f"{where!r} has no file in any of the formats {format_names()}. Name the format.")
    # Captions lie beside their media, file for file.
    return max(counts, key=lambda format: (counts[format], format != "text"))


def of_format(
    files: Sequence[DataFile], format: str, optional: Collection[DataFile], *, inferred: bool
) -> list[DataFile]:
    """Returns the files without the `optional` ones of another format. A file that the user named always stays."""
    kept = [file for file in files if file not in optional or belongs(file, format)]
    others = [file for file in files if file in optional and not belongs(file, format)]
    if kept:
        warn_left_out([file for file in others if not inferred or _may_be_data(file)], f"the format is {format}")
    return kept or list(files)


def _may_be_data(file: DataFile) -> bool:
    """Tells whether any part of the name is a format's extension, as in `chat.jsonl.1`."""
    suffixes = {f".{part}" for part in file.name.lower().split(".")[1:]}
    return any(not suffixes.isdisjoint(extensions_of(format)) for format in _usual_formats())


def with_tars_opened(files: Sequence[DataFile], format: str) -> list[DataFile]:
    """Returns the files with each tar replaced by its members of this format, unless the format reads tars."""
    if ".tar" in extensions_of(format) or not (tars := [file for file in files if file.extension == ".tar"]):
        return list(files)
    if format in MEDIA_FOLDERS:
        raise ValueError(f"{str(tars[0])!r} is a tar archive. Unpack it for {format!r}, or load it as 'webdataset'.")
    opened = untarred(files)
    kept = [file for file in opened if not isinstance(file, TarMember) or belongs(file, format)] or opened
    warn_left_out(sorted(set(opened) - set(kept), key=str), f"the format is {format}", "To choose, unpack the archive.")
    return kept


def find_splits(files: Mapping[str, DataFile], *, media: bool) -> dict[str, list[DataFile]]:
    """Returns the files of each split, going by shard names, else folder names, else file names, else `train`."""
    splits, unassigned = _assigned(files, media)
    top = posixpath.commonpath([posixpath.dirname(name) for name in files] or [""])
    if top and len(splits) == 1:
        # A folder that holds everything, such as `training_data`, says less than the names within it.
        inner, left = _assigned({name[len(top) + 1 :]: file for name, file in files.items()}, media)
        if len(inner) > 1 and not (left and (media or top in splits)):
            splits, unassigned = inner, left
    warn_left_out(unassigned, "no split is named in the path")
    return splits


def _assigned(files: Mapping[str, DataFile], media: bool) -> tuple[dict[str, list[DataFile]], list[DataFile]]:
    """Returns the files of each split, and the files that belong to none."""
    tiers: list[Callable[[str], str | None]] = [_split_of_shard, _split_of_folder, _split_of_file]
    for tier in tiers:
        splits: dict[str | None, list[DataFile]] = {}
        for name, file in files.items():
            splits.setdefault(tier(name), []).append(file)
        unassigned = splits.pop(None, [])
        shared = [file for file in unassigned if media and is_metadata(file)]
        unassigned = [file for file in unassigned if file not in shared]
        # Among many pictures, one may well be called `test.png`, and among the folders of classes one `Train`.
        is_class = tier is _split_of_folder and _is_one_class_of_many(files, unassigned, splits)
        if splits and not (media and unassigned and (tier is _split_of_file or is_class)):
            usual = [split for split in SPLIT_WORDS if split in splits]
            order = usual + sorted(set(map(str, splits)) - set(usual))
            return {split: splits[split] + shared for split in order}, unassigned
    return {"train": list(files.values())}, []


def _is_one_class_of_many(
    files: Mapping[str, DataFile], unassigned: list[DataFile], splits: Mapping[str | None, list[DataFile]]
) -> bool:
    """Tells whether the only split's folder holds its files directly, as the folders beside it do."""
    others = set(unassigned)
    names = [name for name, file in files.items() if not is_metadata(file)]
    holds_directly = all(
        _split_named_in(name.split("/")[-2]) for name in names if "/" in name and files[name] not in others
    )
    return len(splits) == 1 and holds_directly and len({name.count("/") for name in names}) == 1


def _split_of_shard(name: str) -> str | None:
    folder, _, file = name.partition("/")
    return match[1] if folder == "data" and (match := SHARD_NAME.fullmatch(file)) else None


def _split_of_folder(name: str) -> str | None:
    """Returns the split that the outermost folder names, since an inner one may be a class called `train`."""
    folders = [folder for folder in name.split("/")[:-1] if not partition_of(f"{folder}/")]
    return next(filter(None, map(_split_named_in, folders)), None)


def _split_of_file(name: str) -> str | None:
    return _split_named_in(posixpath.basename(name))


def _split_named_in(text: str) -> str | None:
    for split, words in SPLIT_WORDS.items():
        if re.search(rf"(^|[-._ /\d])({'|'.join(words)})($|[-._ /\d])", text, re.IGNORECASE):
            return split
    return None
