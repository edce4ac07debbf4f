"""From the files of a split to a source, for a stream or for random access."""

import os
from collections.abc import Sequence
from pathlib import Path

from lazyset.config import cache_folder
from lazyset.features import Features, Json
from lazyset.features.widen import holds
from lazyset.io.convert import convert
from lazyset.io.file_source import FileSource
from lazyset.io.formats.arrow import ArrowReader
from lazyset.io.reader import Reader
from lazyset.io.schema_rule import survey, unite
from lazyset.plan.source import START
from lazyset.progress import progress


def open_stream(readers: Sequence[Reader], declared: Features | None) -> FileSource:
    """Reads headers and footers, or the first rows of a format that has none. Nothing is written."""
    if declared is None and readers[0].features is None:
        return FileSource(readers, survey(readers), _label(readers), surveyed=True)
    return FileSource(readers, declared or _declared_by_files(readers), _label(readers))


def open_indexed(
    readers: Sequence[Reader], declared: Features | None, cache_dir: str | None, *, convert_again: bool
) -> FileSource:
    """Reads footers, or converts the files that cannot seek."""
    if all(reader.segments is not None for reader in readers):
        return open_stream(readers, declared)
    cache = cache_folder("converted", cache_dir)
    parts = _convert_all(readers, cache, declared, convert_again)
    features = declared or _united(readers, parts)
    # Parts from before a type widened would need a cast at every read, so such files are converted again.
    stale = [n for n, own in enumerate(parts) if any(part.features != features for part in own)]
    for number, own in zip(
        stale, _convert_all([readers[n] for n in stale], cache, features, convert_again), strict=True
    ):
        parts[number] = own
    return FileSource([part for own in parts for part in own], features, _label(readers))


def _declared_by_files(readers: Sequence[Reader]) -> Features:
    return unite((str(reader.file), reader.features or Features()) for reader in readers)


def _convert_all(
    readers: Sequence[Reader], cache: Path, target: Features | None, again: bool
) -> list[list[ArrowReader]]:
    with progress("Converting", None) as advance:
        return [convert(reader, cache, target, again=again, advance=advance) for reader in readers]


def _united(readers: Sequence[Reader], parts: list[list[ArrowReader]]) -> Features:
    found = (own[-1].features if own else reader.features for reader, own in zip(readers, parts, strict=True))
    features = unite((str(reader.file), own or Features()) for reader, own in zip(readers, found, strict=True))
    for name, feature in features.items():
        narrower = (part for own in parts for part in own if part.features.get(name, feature) != feature)
        pieces = (piece for part in narrower for piece in part.scan([name], START, features))
        if not holds(feature, (chunk for piece in pieces for chunk in piece.table[name].chunks)):
            features[name] = Json()
    return features


def _label(readers: Sequence[Reader]) -> str:
    first = readers[0]
    return f"{first.name} {os.path.basename(first.file.path)}" + (f" and {len(readers) - 1} more" * (len(readers) > 1))
