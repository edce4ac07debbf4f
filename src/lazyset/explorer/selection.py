"""What the user has chosen, as calls of the public verbs. The same calls make the dataset and its code."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from lazyset.errors import QueryError
from lazyset.explorer.axes import Bar
from lazyset.explorer.search import search_condition

if TYPE_CHECKING:
    from lazyset.api.dataset import Dataset


class Origin(NamedTuple):
    """A dataset to explore, and the code that gives it."""

    dataset: "Dataset"
    code: str


class Step(NamedTuple):
    verb: str
    argument: str
    options: Mapping[str, Any] = {}

    def __str__(self) -> str:
        options = "".join(f", {name}={value!r}" for name, value in self.options.items())
        return f".{self.verb}({self.argument!r}{options})"


class Selected(NamedTuple):
    dataset: "Dataset"
    code: str
    typed_conditions: list[str]
    """The conditions that do not come from bars."""


@dataclass(frozen=True)
class Selection:
    split: str
    where: str = ""
    search: str = ""
    picks: Mapping[str, Mapping[int, Bar]] = field(default_factory=dict)
    """The chosen bars of each column, by number. A row must be in one of them for every column."""
    sort: str | None = None
    reverse: bool = False

    def with_pick(self, column: str, number: int, bar: Bar, *, add: bool) -> Self:
        """Returns the selection after a click on a bar. A second click takes it back."""
        chosen = dict(self.picks.get(column, {}))
        if number in chosen and (add or len(chosen) == 1):
            del chosen[number]
        else:
            chosen = (chosen if add else {}) | {number: bar}
        return replace(self, picks={**self.picks, column: chosen}) if chosen else self.without_picks(column)

    def without_picks(self, column: str) -> Self:
        return replace(self, picks={name: bars for name, bars in self.picks.items() if name != column})

    def with_next_order(self, column: str) -> Self:
        """Returns the selection after a click on a column's name: ascending, then descending, then as it was."""
        if self.sort != column:
            return replace(self, sort=column, reverse=False)
        return replace(self, sort=None if self.reverse else column, reverse=not self.reverse)

    def of(self, origin: Origin) -> Selected:
        """Returns these rows of a dataset. Conditions are checked now, which finishes its deferred functions."""
        dataset = origin.dataset
        if self.where and not dataset._bind(self.where, None, predicate=True).repeatable:
            raise QueryError(
                "A filter with chance, the clock or a subquery may give other rows each time, so its code would not "
                "give what is shown. Apply it with filter() first, and explore the result."
            )
        # The user's comes first, so that a window in it is over all the rows.
        typed = [self.where] * bool(self.where)
        typed += [search_condition(self.search, dataset.features)] if self.search else []
        picked = [" or ".join(bars[number].condition for number in sorted(bars)) for bars in self.picks.values()]
        steps = [Step("filter", condition) for condition in typed + picked]
        if self.sort is not None:
            steps.append(Step("sort", self.sort, {"reverse": True} if self.reverse else {}))
        for step in steps:
            dataset = getattr(dataset, step.verb)(step.argument, **step.options)
        return Selected(dataset, origin.code + "".join(map(str, steps)), typed)
