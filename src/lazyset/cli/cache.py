"""The `cache` command."""

from argparse import Namespace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from lazyset.api.dataset import Dataset
from lazyset.cli.messages import UsageError, say
from lazyset.cli.output import show
from lazyset.config import cache_root, settings
from lazyset.features import Features, Value
from lazyset.io.fs.file_systems import file_system
from lazyset.store import entries as folder
from lazyset.store.file_systems import names_in

_COLUMNS = Features(
    kind=Value("string"),
    name=Value("string"),
    bytes=Value("int64"),
    used=Value("timestamp[s, tz=UTC]"),
    in_use=Value("bool"),
    holds=Value("string"),
)


def cache(arguments: Namespace) -> int:
    if arguments.shared == "" and not settings.shared:
        raise UsageError("Give --shared a folder or a URL, or set LAZYSET_SHARED.")
    place = str(cache_root() if arguments.shared is None else arguments.shared or settings.shared)
    fs, root = file_system(place, None)
    entries = _entries_at(fs, root) if fs else folder.entries(Path(root))
    if unknown := set(arguments.names) - {entry.path.name for entry in entries}:
        raise UsageError(f"The cache has no entry {min(unknown)!r}. See `lazyset cache list`.")
    chosen = [entry for entry in entries if entry.path.name in arguments.names or not arguments.names]
    if arguments.action == "clear":
        removed = chosen if fs else folder.remove(chosen)
        for entry in chosen if fs else ():
            fs.rm(entry.path.as_posix(), recursive=True)
        say(f"Removed {_summary(removed)}. Left because they are in use: {len(chosen) - len(removed)}.")
        return 0
    rows = [dict(zip(_COLUMNS, _described(entry), strict=True)) for entry in reversed(chosen)]
    show(Dataset.from_list(rows, _COLUMNS), arguments.format)
    limit = f", of at most {folder.limit() / 1e6:,.0f} MB" if arguments.shared is None else ""
    say(f"{place.partition('?')[0]} has {_summary(entries)}{limit}.")
    return 0


def _entries_at(fs: Any, root: str) -> list[folder.Entry]:
    """Returns the entries at a URL. Nothing there tells which are in use, or when they last were."""
    paths = (f"{root}/{kind}/{name}" for kind in folder.KINDS for name in names_in(f"{root}/{kind}", fs))
    return [folder.Entry(Path(path), fs.du(path), 0, False) for path in paths]


def _described(entry: folder.Entry) -> tuple[object, ...]:
    used = datetime.fromtimestamp(int(entry.used), UTC) if entry.used else None
    return entry.path.parent.name, entry.path.name, entry.nbytes, used, entry.in_use, entry.label


def _summary(entries: list[folder.Entry]) -> str:
    count = f"{len(entries):,} {'entry' if len(entries) == 1 else 'entries'}"
    return f"{count} and {sum(entry.nbytes for entry in entries) / 1e6:,.1f} MB"
