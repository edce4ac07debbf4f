"""From the sources and flags of a command to a dataset that has been found but not opened."""

import glob
import os
import posixpath
from argparse import Namespace
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from lazyset.cli.messages import GENERAL_OPTIONS, UsageError, say
from lazyset.errors import DataFilesNotFoundError
from lazyset.features import Features, Value
from lazyset.io.discovery import media_folder
from lazyset.io.discovery.card import Card
from lazyset.io.discovery.layout import extensions_of, format_names
from lazyset.io.discovery.locate import Folder
from lazyset.io.formats import READERS
from lazyset.io.fs.compression import without_compression
from lazyset.io.fs.hub import is_repository_name
from lazyset.loading.builder import DatasetBuilder
from lazyset.loading.origin import Origin

B = TypeVar("B", bound=DatasetBuilder)


def one_split(arguments: Namespace) -> Any:
    """Returns the rows that `--split` names, or else those of the main split."""
    [builder] = builders([arguments.sources], arguments)
    return load(builder, arguments.split or main_split(builder), arguments)


def load(builder: DatasetBuilder, split: str | Mapping[str, str], arguments: Namespace) -> Any:
    return builder.as_streaming_dataset(split) if arguments.stream else builder.as_dataset(split)


def main_split(builder: DatasetBuilder) -> str:
    names = builder.split_names
    chosen = "train" if "train" in names else names[0]
    if len(names) > 1:
        say(f"Reading the split {chosen!r} of {names}. To choose, pass --split.", "note")
    return chosen


def builders(datasets: Sequence[Sequence[str]], arguments: Namespace) -> list[DatasetBuilder]:
    """Returns a builder for each list of sources, with the options that its format takes. An unused option raises."""
    options = dict(arguments.options)
    general = {name: value for name, value in options.items() if name in GENERAL_OPTIONS}
    origins = [origin_of(sources, arguments) for sources in datasets]
    found = [
        builder_of(DatasetBuilder, origin, sources, arguments.config, general)
        for origin, sources in zip(origins, datasets, strict=True)
    ]
    if options == general:
        return found
    # Nothing but its files tells a source's format.
    require_options(options, [builder.name for builder in found])
    taken = [_options_of(builder.name) for builder in found]
    return [
        builder_of(DatasetBuilder, origin, sources, arguments.config, {n: options[n] for n in options if n in names})
        for origin, sources, names in zip(origins, datasets, taken, strict=True)
    ]


def origin_of(sources: Sequence[str], arguments: Namespace) -> Origin:
    storage, source = dict(arguments.options).get("storage_options"), sources[0]
    for each in sources:
        if each in ("", "-") or _is_pipe_or_device(each):
            raise UsageError(f"{each!r} is not a file that can be read twice. Save the data to one first.")
    exists = os.path.exists(os.path.expanduser(source))
    if len(sources) > 1 or (glob.has_magic(source) and not exists and not source.startswith(("http:", "https:"))):
        if folders := [each for each in sources if len(sources) > 1 and os.path.isdir(each)]:
            raise UsageError(f"{folders[0]!r} is a folder. Give one folder, or any number of files.")
        origin = Origin(source, Folder(os.curdir, storage), Card(None), file=source)
    elif exists or "://" in source or _may_be_on_the_hub(source, arguments.revision):
        # A folder may be called `json`, which `load_dataset` takes for the format.
        origin = Origin.find(f"./{source}" if source in format_names() else source, arguments.revision, None, storage)
    else:
        raise DataFilesNotFoundError(f"There is no file or folder {source!r}.")
    if origin.file and (arguments.config or arguments.revision):
        flag = "--config is for a dataset with a card" if arguments.config else "--revision is for one on the Hub"
        raise UsageError(f"{source!r} is a file, and {flag}.")
    return replace(origin, format=arguments.input_format)


def builder_of(
    kind: type[B], origin: Origin, sources: Sequence[str], config: str | None, options: Mapping[str, Any]
) -> B:
    rest = {name: value for name, value in options.items() if name != "storage_options"}
    folder, files, features, cache = (rest.pop(n, None) for n in ("data_dir", "data_files", "features", "cache_dir"))
    if origin.file and (folder or files):
        raise UsageError(f"-o data_files and -o data_dir choose within a folder, and {origin.file!r} is not one.")
    files = list(sources) if len(sources) > 1 else files
    return kind(origin, config, folder, files, None if features is None else _features(features), rest, cache)


def require_options(given: Iterable[str], formats: Iterable[str]) -> None:
    known = sorted({name for format in formats for name in _options_of(format)})
    if unknown := [name for name in given if name not in known]:
        raise UsageError(f"There is no option {unknown[0]!r} for these files. -o takes {', '.join(known)}.")


def _options_of(format: str) -> list[str]:
    specific = [*READERS[format].defaults, *READERS[format].needless] if format in READERS else media_folder.OPTIONS
    return [*GENERAL_OPTIONS, *specific]


def _features(given: object) -> Features:
    """Returns the features of `-o features`. Each is given as a type's name, or as `schema` prints its `feature`."""
    if not isinstance(given, dict):
        raise UsageError("""-o features takes JSON, such as '{"id": "int32", "text": "string"}'.""")
    return Features(
        {
            name: Value(each) if isinstance(each, str) else Features.from_dict({name: each})[name]
            for name, each in given.items()
        }
    )


def _may_be_on_the_hub(source: str, revision: str | None) -> bool:
    """Tells whether to look for the source on the Hub, which should never be sent a mistyped file name."""
    extension = posixpath.splitext(without_compression(source.lower()))[1]
    is_file = extension == ".zip" or any(extension in extensions_of(format) for format in format_names())
    return is_repository_name(source) and source not in format_names() and (revision is not None or not is_file)


def _is_pipe_or_device(source: str) -> bool:
    return os.path.exists(source) and not os.path.isfile(source) and not os.path.isdir(source)
