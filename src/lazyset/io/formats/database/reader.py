"""What SQLite and DuckDB files share: being told apart, their logs, and choosing a table."""

import warnings
from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar

from lazyset.errors import DataWarning
from lazyset.features import Features
from lazyset.io.formats.database.log import LoggedFile, beside
from lazyset.io.fs.files import DataFile
from lazyset.io.local_copy import copied, entry_for, local_path
from lazyset.io.reader import Reader


class DatabaseReader(Reader):
    defaults: ClassVar[Mapping[str, Any]] = {"table": None}
    is_last_resort = True

    title: ClassVar[str]
    magic: ClassVar[tuple[int, bytes]]
    """Where in a file the format's mark is, and the mark."""
    log_suffix: ClassVar[str]

    def __init__(
        self, file: DataFile, options: Mapping[str, Any] | None = None, declared: Features | None = None
    ) -> None:
        super().__init__(file, options, declared)
        if log := beside(file, self.log_suffix):
            self.file = LoggedFile(file, log)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "path"}  # A copy is this machine's.

    @classmethod
    def checked_options(cls, options: Mapping[str, Any]) -> dict[str, Any]:
        if not isinstance(options.get("table"), str | None):
            raise ValueError(f"table must be the name of a table, not {options['table']!r}.")
        return super().checked_options(options)

    @classmethod
    def claims(cls, file: DataFile) -> bool:
        return super().claims(file) and (file.extension != ".db" or cls._has_magic(file))

    @classmethod
    def _has_magic(cls, file: DataFile) -> bool:
        offset, mark = cls.magic
        with file.content(offset + len(mark)) as stream:
            return bool(stream.read(offset + len(mark))[offset:] == mark)

    @cached_property
    def path(self) -> str:
        """Returns a local path of the database, with its log beside it."""
        with self.reading("its header"):
            if not self._has_magic(self.file):
                way_out = "Check its format, and that it is not encrypted."
                raise self.unreadable("its header", f"this is not a {self.title} database", way_out)
            if not isinstance(self.file, LoggedFile):
                return local_path(self.file, self)
            # To read a log, a database may write beside it.
            entry = entry_for(self.file, self)
            copied(self.file.log, entry, "content" + self.log_suffix)
            return copied(self.file, entry, "content")

    def chosen(self, tables: Sequence[str], computed: Collection[str]) -> str:
        """Returns the one of `tables` to read. The `computed` ones, such as views, are never read."""
        wanted = self.options["table"]
        if wanted is None and len(tables) == 1:
            return tables[0]
        if wanted in tables:
            return str(wanted)
        if wanted in computed:
            problem = f"{wanted!r} is a view or a virtual table, whose code lazyset never runs"
        elif wanted is not None:
            problem = f"there is no table {wanted!r}"
        else:
            problem = "there are several tables" if tables else "there is no stored table"
        way_out = f"Pass table= with one of {list(tables)}." if tables else "Store the rows in a table."
        raise self.unreadable("its tables", problem, way_out)

    def warn_of_generated(self, table: str, columns: Sequence[str]) -> None:
        if left_out := [name for name in columns if not self.declared or name in self.declared]:
            warnings.warn(
                f"{str(self.file)!r}, table {table!r}: the generated columns {left_out} were not read, as lazyset runs "
                "no code from a file. Compute them with with_columns.",
                DataWarning,
                stacklevel=2,
            )
