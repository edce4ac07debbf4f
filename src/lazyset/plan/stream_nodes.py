"""The nodes that only a stream has."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from lazyset.errors import ColumnError
from lazyset.features import Features
from lazyset.plan.nodes import Unary


@dataclass(frozen=True, eq=False, repr=False)
class EditColumns(Unary):
    """A `Project` above a Python function, whose columns are known only as it runs."""

    keep: tuple[str, ...] | None = None
    remove: tuple[str, ...] = ()
    rename: Mapping[str, str] = field(default_factory=dict)

    @property
    def mentioned(self) -> tuple[str, ...]:
        return (*(self.keep or ()), *self.remove, *self.rename)

    def names_among(self, available: Iterable[str]) -> dict[str, str]:
        """Each column of the result, and its name in the input."""
        kept = [name for name in (available if self.keep is None else self.keep) if name not in self.remove]
        names = {self.rename.get(name, name): name for name in kept}
        if len(names) < len(kept):
            taken = next(self.rename.get(name, name) for name in kept if name not in names.values())
            raise ColumnError(f"Two columns would be named {taken!r}. Rename or remove one of them.")
        return names

    def _features(self) -> Features:
        known = self.child.features
        return Features({new: known[old] for new, old in self.names_among(known).items() if old in known})
