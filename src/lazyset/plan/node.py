"""What every node of a plan has: inputs, columns, and the properties that rules and partitioning go by."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence, Set
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import Any, ClassVar, Self, TypeVar, dataclass_transform

from lazyset.features import Features

T = TypeVar("T")


@dataclass_transform(frozen_default=True, eq_default=False, field_specifiers=(field,))
def immutable(cls: type[T]) -> type[T]:
    """Returns the class as a frozen dataclass whose instances are compared, and hashed, by identity."""
    return dataclass(frozen=True, eq=False, repr=False)(cls)


@immutable
class Node(ABC):
    """A step of a plan. It checks its arguments when it is built, and never holds a result.

    Each property's default is the one that promises nothing, so a new node is right before it is fast.
    """

    takes_work: ClassVar[bool] = False
    """Whether a dataset needs an operator for it. Any other step is a view: it only translates rows and names."""
    keeps_length: ClassVar[bool] = False
    """Whether it gives as many rows as its input has."""
    ignores_columns: ClassVar[bool] = False
    """Whether it picks the same rows whichever columns its inputs have, and leaves their values alone."""

    @property
    def children(self) -> tuple["Node", ...]:
        return ()

    def with_children(self, children: Sequence["Node"]) -> Self:
        return self

    @abstractmethod
    def describe(self) -> str:
        """Returns what the step does, for `explain()` and for errors."""

    @property
    def runner(self) -> str:
        """Who runs the step, unless it is fused with others."""
        return "pyarrow"

    @property
    def is_one_to_one(self) -> bool:
        """Whether each row becomes one row, whatever the other rows are."""
        return False

    @property
    def is_row_wise(self) -> bool:
        """Whether each row is kept, changed or dropped in its place, whatever the other rows are."""
        return self.is_one_to_one

    @property
    def forms_groups(self) -> bool:
        """Whether it works on groups of rows, which each rank or worker may form of its own."""
        return False

    @property
    def is_repeatable(self) -> bool:
        """Whether it is sure to give the same rows whenever it has the same input."""
        return True

    @property
    def counters(self) -> dict[str, Any]:
        """What a stream's state holds for this step, as it is before the first row."""
        return {}

    def needs(self, wanted: Set[str]) -> Set[str] | None:
        """Returns the columns of its inputs that it needs to give the `wanted` ones. None stands for all."""
        return wanted if self.ignores_columns else None

    @cached_property
    def num_rows(self) -> int | None:
        """The length, if the plan alone tells it."""
        return self._num_rows()

    @cached_property
    def features(self) -> Features:
        """The columns and their types, as far as the plan alone tells them. It is shared: never change it."""
        return self._features()

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return tuple(self.features)

    @cached_property
    def provisional(self) -> bool:
        """Whether a Python function beneath had rows still to run when this was built, which may change `features`."""
        return self._provisional()

    @cached_property
    def has_work(self) -> bool:
        """Whether this step or any beneath it takes work."""
        return self.takes_work or any(child.has_work for child in self.children)

    @cached_property
    def depth(self) -> int:
        return 1 + max((child.depth for child in self.children), default=0)

    @cached_property
    def paths(self) -> int:
        """The number of ways down to a scan. It doubles each time that two views of one plan are combined."""
        return sum(child.paths for child in set(self.children)) or 1

    def _num_rows(self) -> int | None:
        return self.children[0].num_rows if self.keeps_length else None

    def _features(self) -> Features:
        return self.children[0].features

    def _provisional(self) -> bool:
        return any(child.provisional for child in self.children)


@immutable
class Unary(Node):
    child: Node

    @property
    def children(self) -> tuple[Node, ...]:
        return (self.child,)

    def with_children(self, children: Sequence[Node]) -> Self:
        return self if children[0] is self.child else replace(self, child=children[0])


@immutable
class Combination(Node):
    parts: tuple[Node, ...]

    @property
    def children(self) -> tuple[Node, ...]:
        return self.parts

    def with_children(self, children: Sequence[Node]) -> Self:
        return self if tuple(children) == self.parts else replace(self, parts=tuple(children))


def walk(root: Node, inputs_of: Callable[[Node], Sequence[Node]] = lambda node: node.children) -> Iterator[Node]:
    """Yields every node once, each after its inputs."""
    seen: set[Node] = set()
    pending = [(root, False)]
    while pending:
        node, is_expanded = pending.pop()
        if is_expanded:
            yield node
        elif node not in seen:
            seen.add(node)
            pending += [(node, True), *((child, False) for child in reversed(inputs_of(node)))]


def parameter_names(node: Node) -> list[str]:
    """Returns the fields that say what a step does, as opposed to its inputs and to what follows from the others."""
    return [each.name for each in fields(node) if each.compare and each.name not in ("child", "parts")]
