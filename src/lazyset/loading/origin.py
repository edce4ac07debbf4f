"""What the first argument of `load_dataset` names."""

import glob
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from lazyset.errors import DatasetNotFoundError
from lazyset.io.discovery.card import CARD_FILES, Card
from lazyset.io.discovery.layout import format_names
from lazyset.io.discovery.locate import Folder
from lazyset.io.fs.hub import HubUrl, Token, is_repository_name


@dataclass(frozen=True)
class Origin:
    """Where a dataset's files are, and what its card says."""

    name: str
    folder: Folder
    card: Card
    format: str | None = None
    """The format, if the user named one."""
    file: str | None = None
    """The file, or the glob, if the user named that and no format."""

    @classmethod
    def find(
        cls, path: str | os.PathLike[str], revision: str | None, token: Token, options: Mapping[str, Any] | None
    ) -> "Origin":
        """Returns what `path` names. A format is tried first, then a folder, a file and a repository on the Hub."""
        url, here = os.fspath(path), Folder(os.curdir, options, token, revision)
        if isinstance(path, str) and path in format_names():
            return cls(path, here, Card(None), format=path)
        name = os.path.basename(url.rstrip("/") if "://" in url else os.path.abspath(url))
        name = name.partition("@")[0] if HubUrl.parse(url) else name
        if not (folder := here / url).exists():
            if url.endswith(".py"):
                raise DatasetNotFoundError(
                    f"{url!r} is a loading script, which lazyset never runs. Load its data files."
                )
            if here.file(url) or glob.has_magic(url):
                return cls(name.partition("?")[0], here, Card(None), file=url)
            if not isinstance(path, str) or not is_repository_name(url):
                raise DatasetNotFoundError(
                    f"{url!r} is neither a folder, a file nor one of the formats {format_names()}."
                )
            folder = here.on_hub(url)
        elif revision is not None and not HubUrl.parse(url):
            raise ValueError(f"revision= is for a dataset on the Hub, and {url!r} is a folder. Leave it out.")
        return cls(name, folder, Card(*map(folder.file, CARD_FILES)))

    def remember(self) -> None:
        """Keeps the card and what the Hub has said, so that the same load works offline."""
        for file in self.card.files:
            file.kept(None).download()
        self.folder.remember()
