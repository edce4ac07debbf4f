"""The steps that a plan is made of, for datasets and streams alike."""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal, TypeAlias

from lazyset.errors import require_columns, require_distinct
from lazyset.features import Features, List
from lazyset.features.arrays import Integers
from lazyset.features.schema import pick
from lazyset.features.types import NULL
from lazyset.plan.draws import Stopping
from lazyset.plan.node import Combination, Node, Unary, immutable, walk
from lazyset.plan.source import Source
from lazyset.plan.steps import Call, EngineName, Expression, Outputs, columns_read, output_features

Keep: TypeAlias = Literal["first", "last", "none"]
How: TypeAlias = Literal["inner", "left", "right", "full", "semi", "anti"]
Even: TypeAlias = Literal["drop", "repeat"] | None
Strategy: TypeAlias = Literal["auto", "shards", "examples"]


# Where rows come from.


@immutable
class Scan(Node):
    source: Source
    names: Mapping[str, str]
    """Each column, and its name in the source."""
    rows: range | None = None

    @classmethod
    def of(cls, source: Source) -> "Scan":
        return cls(source, {name: name for name in source.features})

    def describe(self) -> str:
        rows = "" if self.rows is None else f" rows {self.rows.start}:{self.rows.stop}"
        return f"Scan {self.source.describe()}{rows} {_listed(self.names)}"

    @property
    def counters(self) -> dict[str, Any]:
        return _cursor()

    def _num_rows(self) -> int | None:
        return self.source.num_rows if self.rows is None else len(self.rows)

    def _features(self) -> Features:
        return _renamed(self.source.features, self.names)


@immutable
class Generate(Node):
    """The rows that a generator yields. It is called once for each shard."""

    call: Call
    shards: tuple[int, ...]
    """The indices of its shards in the lists among the call's arguments."""
    declared: Features | None

    runner = "Python"

    def describe(self) -> str:
        return f"Generate {self.call.name}"

    @property
    def counters(self) -> dict[str, Any]:
        return _cursor()

    def _features(self) -> Features:
        return self.declared or Features()

    def _provisional(self) -> bool:
        return self.declared is None


@immutable
class Query(Node):
    """A query that the user wrote. It may read files, take a sample, or leave the order of its rows open."""

    query: Any = field(kw_only=True, compare=False)
    outputs: Features = field(kw_only=True)

    takes_work = True
    is_repeatable = False

    def _features(self) -> Features:
        return self.outputs


@immutable
class Sql(Combination, Query):
    """SQL text over its parts, which it knows by the names in `tables`."""

    tables: tuple[str, ...]
    params: Any
    needs_order: bool = True
    """False if the order of its inputs' rows cannot matter."""
    functions: tuple[Any, ...] = field(default=(), compare=False)
    """The Python functions that it may call."""

    runner = "DuckDB"

    def describe(self) -> str:
        return f"Sql {self.query}"


@immutable
class Foreign(Query):
    """A `LazyFrame` or a relation of the user's."""

    engine: EngineName

    def describe(self) -> str:
        return f"Query of the user's ({', '.join(self.outputs)})"

    @property
    def runner(self) -> str:
        return self.engine


# Columns.


@immutable
class Project(Unary):
    """Chooses, orders and renames columns."""

    names: Mapping[str, str]
    """Each column, and its name in the child."""

    keeps_length = is_one_to_one = True

    @classmethod
    def keeping(cls, child: Node, columns: Iterable[str]) -> "Project":
        return cls(child, {name: name for name in columns})

    def __post_init__(self) -> None:
        require_columns(self.names.values(), self.child.features)

    def describe(self) -> str:
        return f"Project {_listed(self.names)}"

    def needs(self, wanted: Set[str]) -> Set[str]:
        return {old for new, old in self.names.items() if new in wanted}

    def _features(self) -> Features:
        return _renamed(self.child.features, self.names)


@immutable
class EditColumns(Unary):
    """A `Project` above a stream's Python function, whose columns are known only as it runs."""

    keep: tuple[str, ...] | None = None
    remove: tuple[str, ...] = ()
    rename: Mapping[str, str] = field(default_factory=dict)
    fill: tuple[str, ...] = ()
    """Columns that are None in the rows that lack them."""

    keeps_length = is_one_to_one = True
    runner = "Python"

    def describe(self) -> str:
        return f"Project {', '.join(self.mentioned + self.fill)}"

    @property
    def mentioned(self) -> tuple[str, ...]:
        return (*(self.keep or ()), *self.remove, *self.rename)

    def names_among(self, available: Iterable[str]) -> dict[str, str]:
        """Returns each column of the result, and its name in the input."""
        removed = set(self.remove)
        kept = [name for name in (available if self.keep is None else self.keep) if name not in removed]
        names = {self.rename.get(name, name): name for name in kept}
        if len(names) < len(kept):
            require_distinct(self.rename.get(name, name) for name in kept)
        return names

    def _features(self) -> Features:
        given = self.child.features
        known = given | {name: NULL for name in self.fill if name not in given}
        return Features({new: known[old] for new, old in self.names_among(known).items() if old in known})


@immutable
class Cast(Unary):
    targets: Features

    keeps_length = is_one_to_one = True

    def describe(self) -> str:
        return f"Cast {self.targets}"

    def needs(self, wanted: Set[str]) -> Set[str]:
        return wanted | self.targets.keys()

    def _features(self) -> Features:
        return _updated(self.child.features, self.targets)


@immutable
class Decode(Unary):
    """Decodes a stream's media ahead of their use, several at once."""

    threads: int

    keeps_length = is_one_to_one = True

    def describe(self) -> str:
        return "Decode"


# Expressions.


@immutable
class Evaluation(Unary):
    """A step that evaluates expressions, each with the engine that it is written for."""

    expressions: tuple[Expression, ...]

    takes_work = True

    @cached_property
    def outputs(self) -> Features:
        return output_features(self.expressions)

    @property
    def engines(self) -> list[EngineName]:
        return list(dict.fromkeys(expression.engine for expression in self.expressions))

    @property
    def runner(self) -> str:
        return " and ".join(self.engines)

    @property
    def is_row_wise(self) -> bool:
        return all(expression.row_wise for expression in self.expressions)

    @property
    def is_repeatable(self) -> bool:
        # Threads add up a whole column's floats in any order.
        return self.is_row_wise and all(expression.repeatable for expression in self.expressions)

    @property
    def text(self) -> str:
        return ", ".join(expression.text for expression in self.expressions)


@immutable
class Filter(Evaluation):
    """The rows for which its one expression is true."""

    @property
    def predicate(self) -> Expression:
        return self.expressions[0]

    def describe(self) -> str:
        return f"Filter {self.text}"

    def needs(self, wanted: Set[str]) -> Set[str]:
        return wanted | columns_read(self.expressions)


@immutable
class WithColumns(Evaluation):
    """Adds or replaces columns. Every expression sees the child's columns, not the others' results."""

    keeps_length = True

    def __post_init__(self) -> None:
        require_distinct(name for expression in self.expressions for name in expression.outputs)

    def describe(self) -> str:
        return f"WithColumns {self.text}"

    @property
    def is_one_to_one(self) -> bool:
        return self.is_row_wise

    def needs(self, wanted: Set[str]) -> Set[str]:
        return wanted - self.outputs.keys() | columns_read(self.expressions)

    def _features(self) -> Features:
        return _updated(self.child.features, self.outputs)


@immutable
class Aggregate(Evaluation):
    """A row for each group of equal keys, in the order of the groups' first rows."""

    keys: tuple[str, ...]

    def __post_init__(self) -> None:
        require_distinct([*self.keys, *(name for expression in self.expressions for name in expression.outputs)])

    def describe(self) -> str:
        return f"GroupBy {', '.join(self.keys)}: {self.text}"

    def needs(self, wanted: Set[str]) -> Set[str]:
        return {*self.keys, *columns_read(self.expressions)}

    def _features(self) -> Features:
        return _updated(pick(self.child.features, self.keys), self.outputs)


# Python functions.


@immutable
class PythonStep(Unary):
    """A step that calls a function of the user's. On a dataset, it is given its operator at the call."""

    call: Call
    length: int | None = field(default=None, kw_only=True, compare=False)
    """How many rows it gives, if that was clear at the call."""

    takes_work = True

    def describe(self) -> str:
        batches = f" in batches of {self.call.batch_size or 'all rows'}" if self.call.batched else ""
        return f"{self.call.verb.capitalize()} {self.call.name}{batches}"

    @property
    def runner(self) -> str:
        if self.call.obstacle:
            return f"Python, opaque: {self.call.obstacle}"
        if (reason := self.call.why_not_compiled) is None:
            return "Python, proved"
        return f"Python, proved, not compiled: {reason}" if reason else "pyarrow, proved and compiled"

    @property
    def is_row_wise(self) -> bool:
        return not self.call.batched and not self.call.with_indices

    @property
    def forms_groups(self) -> bool:
        return self.call.batched and self.call.batch_size is not None and not self.call.with_indices

    @property
    def is_repeatable(self) -> bool:
        return self.call.repeatable

    @property
    def counters(self) -> dict[str, Any]:
        return {"seen": 0, "delivered": 0} if self.call.batched else {"seen": 0} if self.call.with_indices else {}

    def _num_rows(self) -> int | None:
        return self.length


@immutable
class PythonFilter(PythonStep):
    """The rows for which a function is true."""


@immutable
class PythonMap(PythonStep):
    """A map, whose columns and types are whatever its function returns."""

    outputs: Outputs
    found: Features | None = field(default=None, compare=False)
    """The features of the rows that had run when this was built. On a stream, none have."""
    is_finished: bool = field(default=False, compare=False)

    @property
    def is_one_to_one(self) -> bool:
        # On a dataset, a later step leaves out the rows that are skipped.
        return self.is_row_wise and (self.call.on_error != "skip" or self.found is not None)

    def _features(self) -> Features:
        if self.found is not None:
            return self.found
        if self.outputs.features is not None:
            return self.outputs.features
        return pick(self.child.features, [name for name in self.child.columns if name not in self.outputs.remove])

    def _provisional(self) -> bool:
        return self.outputs.features is None and (not self.is_finished or self.child.provisional)


# Choosing and ordering rows.


@immutable
class Slice(Unary):
    start: int
    stop: int | None
    step: int = 1

    ignores_columns = True

    def describe(self) -> str:
        step = f":{self.step}" if self.step != 1 else ""
        return f"Slice {self.start}:{'' if self.stop is None else self.stop}{step}"

    def apply(self, rows: Any) -> Any:
        return rows[self.start : self.stop : self.step]

    @property
    def counters(self) -> dict[str, Any]:
        return {"seen": 0}

    def _num_rows(self) -> int | None:
        available = self.child.num_rows
        return None if available is None else len(self.apply(range(available)))


@immutable
class Gather(Unary):
    """The rows at `indices`, all of which exist."""

    indices: Integers

    ignores_columns = True

    def describe(self) -> str:
        return f"Gather {len(self.indices)} rows"

    def _num_rows(self) -> int:
        return len(self.indices)


@immutable
class Shard(Unary):
    """One of `count` consecutive parts. The first parts take the spare rows."""

    count: int
    index: int

    takes_work = ignores_columns = True

    def describe(self) -> str:
        return f"Shard {self.index} of {self.count}"


@immutable
class Shuffle(Unary):
    """A permutation of all the rows."""

    seed: int

    takes_work = keeps_length = ignores_columns = True

    def describe(self) -> str:
        return f"Shuffle seed {self.seed}"


@immutable
class HashShuffle(Unary):
    """The rows in the order of a hash of their numbers, which any partition can work out by itself."""

    seed: int

    takes_work = keeps_length = ignores_columns = True

    def describe(self) -> str:
        return f"Shuffle by hash, seed {self.seed}"


@immutable
class Seeded(Node):
    """A stream's step that draws by chance."""

    seed: int = field(kw_only=True)
    drawn: bool = field(default=False, kw_only=True)
    """Whether the user gave no seed, so that another process has another."""
    salt: tuple[int, ...] = field(default=(), kw_only=True)
    """Tells apart the ranks and workers that share a seed."""


@immutable
class WindowShuffle(Unary, Seeded):
    """Permutes each window of `size` rows. When a pass begins, the steps beneath are made to read in many places."""

    size: int
    open_shards: int

    keeps_length = ignores_columns = True

    def describe(self) -> str:
        return f"Shuffle windows of {self.size}"

    @property
    def counters(self) -> dict[str, Any]:
        return {"seen": 0, "delivered": 0}


@dataclass(frozen=True)
class SortKey:
    column: str
    descending: bool = False


@immutable
class Sort(Unary):
    """A stable sort. NaN lies between the values and the nulls, whatever the direction."""

    by: tuple[SortKey, ...]
    nulls_last: bool = True
    limit: int | None = None
    """In a query, how many of the first rows are wanted."""

    takes_work = keeps_length = True
    runner = "Polars"

    def __post_init__(self) -> None:
        require_columns(self.keys, self.child.features)

    def describe(self) -> str:
        return f"Sort by {', '.join(key.column + ' descending' * key.descending for key in self.by)}"

    @property
    def keys(self) -> tuple[str, ...]:
        return tuple(key.column for key in self.by)

    def needs(self, wanted: Set[str]) -> Set[str]:
        return {*wanted, *self.keys}


@immutable
class Distinct(Unary):
    """Of the rows with equal keys, the first, the last or none."""

    keys: tuple[str, ...]
    keep: Keep

    takes_work = True
    runner = "Polars"

    def describe(self) -> str:
        return f"Distinct {', '.join(self.keys)}, keeping {self.keep}"

    def needs(self, wanted: Set[str]) -> Set[str]:
        return {*wanted, *self.keys}


@immutable
class NodeSplit(Unary):
    """One rank's rows. It stays in the plan until a pass begins, so that a state can put another in its place."""

    rank: int
    world_size: int
    strategy: Strategy = "auto"
    even: Even = None

    ignores_columns = True

    def describe(self) -> str:
        return f"Split for rank {self.rank} of {self.world_size}"


@immutable
class Stride(Unary):
    """One row from each round of `count`. `even` says what becomes of a last round that is short."""

    index: int
    count: int
    even: Even = None

    ignores_columns = True

    def describe(self) -> str:
        return f"Stride {self.index} of {self.count}"


@immutable
class Repeat(Unary):
    times: int | None

    ignores_columns = True

    def describe(self) -> str:
        return f"Repeat {'for ever' if self.times is None else f'{self.times} times'}"

    @property
    def counters(self) -> dict[str, Any]:
        return {"round": 0}


@immutable
class Prefetch(Unary):
    """Runs its input on a background thread."""

    max_bytes: int

    keeps_length = ignores_columns = is_one_to_one = True

    def describe(self) -> str:
        return "Prefetch"


# Between rows and lists.


@immutable
class Explode(Unary):
    """A row for each item of the lists in these columns."""

    names: tuple[str, ...]

    takes_work = True

    def describe(self) -> str:
        return f"Explode {', '.join(self.names)}"

    def needs(self, wanted: Set[str]) -> Set[str]:
        return {*wanted, *self.names}

    def _features(self) -> Features:
        return _updated(self.child.features, Features({name: self.child.features[name].feature for name in self.names}))


@immutable
class Batch(Unary):
    """A row of lists for every `size` rows, or for every run of rows that agree in the columns `by`."""

    size: int | None
    by: tuple[str, ...]
    drop_last: bool

    def describe(self) -> str:
        return f"Batch by {', '.join(self.by) or self.size}"

    @property
    def forms_groups(self) -> bool:
        return not self.by

    def _features(self) -> Features:
        return Features({name: List(feature) for name, feature in self.child.features.items()})


@immutable
class Pack(Unary):
    """The items of list columns, end to end, in rows of `length`."""

    names: tuple[str, ...]
    length: int
    separately: bool
    """Whether ranks and workers may each pack rows of their own."""

    takes_work = True

    def describe(self) -> str:
        return f"Pack {', '.join(self.names)} in blocks of {self.length}"

    @property
    def forms_groups(self) -> bool:
        return self.separately

    @property
    def counters(self) -> dict[str, Any]:
        return {"offset": 0}

    def _features(self) -> Features:
        known = {name: self.child.features.get(name) for name in self.names}
        return Features({name: List(lists.feature) for name, lists in known.items() if isinstance(lists, List)})


# Several inputs.


@immutable
class Concat(Combination):
    """The rows of each part in turn. The parts have the same features."""

    lengths: tuple[int, ...] = ()
    """Each part's length, which a stream does not know."""

    ignores_columns = True
    # To a stream it is a round robin with one part open.
    width: ClassVar[int] = 1
    turn: ClassVar[int] = 1

    def describe(self) -> str:
        return "Concat"

    @property
    def counters(self) -> dict[str, Any]:
        return {"current": 0, "taken": 0}

    def _num_rows(self) -> int | None:
        return sum(self.lengths) if self.lengths else None


@immutable
class RoundRobin(Combination):
    """`turn` rows from each of the first `width` unfinished parts in turn."""

    width: int
    turn: int

    ignores_columns = True

    def describe(self) -> str:
        return f"Take {self.turn} rows from each in turn"

    @property
    def counters(self) -> dict[str, Any]:
        return {"current": 0, "taken": 0}


@immutable
class Interleave(Combination, Seeded):
    """A row from each stream in turn, or from one that is drawn by the `weights`."""

    weights: tuple[float, ...] | None
    stopping: Stopping

    ignores_columns = True

    def describe(self) -> str:
        return f"Interleave {self.weights or 'in turn'} until {self.stopping}"

    @property
    def counters(self) -> dict[str, Any]:
        return {"drawn": 0, "finished": []}


@immutable
class Zip(Combination):
    """The columns of each part, side by side. The first part sets the length, unless they are `padded`."""

    length: int | None = None
    """The length of every part, which a stream does not know."""
    padded: tuple[tuple[str, ...], ...] = ()
    """Each stream's columns, if those are to be None once it has ended."""

    def __post_init__(self) -> None:
        if self.length is not None:  # A stream's columns may be only a guess, and are checked as it runs.
            require_distinct(name for part in self.parts for name in part.columns)

    def describe(self) -> str:
        return "Zip"

    def needs(self, wanted: Set[str]) -> Set[str] | None:
        return None if self.length is None else wanted

    def by_part(self, columns: Iterable[str]) -> dict[Node, list[str]]:
        """Returns each part that has some of these columns, with those that it has."""
        found: dict[Node, list[str]] = {}
        for name in columns:
            found.setdefault(self._owners[name], []).append(name)
        return found

    @cached_property
    def _owners(self) -> dict[str, Node]:
        return {name: part for part in self.parts for name in part.columns}

    def _num_rows(self) -> int | None:
        return self.length

    def _features(self) -> Features:
        features = Features()
        for part in self.parts:
            features.update(part.features)
        return features


@immutable
class Join(Combination):
    """A join of two parts. Each key has one type on both sides, and the sides share no name but that of a key."""

    left_keys: tuple[str, ...]
    right_keys: tuple[str, ...]
    how: How

    takes_work = True
    runner = "Polars"

    def describe(self) -> str:
        return f"Join {self.how} on {', '.join(self.left_keys)}"

    def needs(self, wanted: Set[str]) -> Set[str]:
        return {*wanted, *self.left_keys, *self.right_keys}

    def _features(self) -> Features:
        left, right = (part.features for part in self.parts)
        added = [] if self.how in ("semi", "anti") else [name for name in right if name not in left]
        return _updated(left, pick(right, added))


# Each mode matches these exhaustively, so a step that is listed here and has no operator is a type error.
DatasetView: TypeAlias = Scan | Project | Cast | Slice | Gather | Concat | Zip
DatasetWork: TypeAlias = (Filter | WithColumns | Sort | Distinct | Aggregate | Join | Explode | Pack) | (
    Shard | Shuffle | HashShuffle | Sql | Foreign
)
StreamStep: TypeAlias = (
    Scan | Generate | Project | EditColumns | Cast | Decode | Filter | WithColumns | PythonFilter | PythonMap
) | (Slice | WindowShuffle | Stride | Repeat | Prefetch | Batch | Pack | Concat | RoundRobin | Interleave | Zip)


def sources(root: Node) -> list[Source]:
    return list(dict.fromkeys(node.source for node in walk(root) if isinstance(node, Scan)))


def named_files(root: Node) -> list[object]:
    """Returns what to send along with a plan's rows, so that the remote files that they name can still be read."""
    return [source.named_files for source in sources(root) if source.named_files]


def is_from_files(root: Node) -> bool:
    """Tells whether `datasets` would hold these rows in files, which is where it reuses a function's result."""
    calls = (node.call for node in walk(root) if isinstance(node, PythonStep))
    return any(source.from_files for source in sources(root)) and all(call.reusable for call in calls)


def narrowed(node: Node, wanted: Set[str] | None) -> Node:
    """Returns the node with only those of its columns that are wanted. None stands for all."""
    kept: Sequence[str] = node.columns if wanted is None else [name for name in node.columns if name in wanted]
    return node if len(kept) == len(node.columns) else Project.keeping(node, kept)


def is_unused(node: Node, wanted: Set[str]) -> bool:
    """Tells whether a step only computes columns that are not wanted."""
    return isinstance(node, WithColumns) and wanted.isdisjoint(node.outputs)


def inputs_needed(node: Node, wanted: Set[str]) -> list[tuple[Node, Set[str]]]:
    """Returns the inputs that a step reads to give the wanted columns, each with the columns that it reads of it."""
    needed = wanted if is_unused(node, wanted) else node.needs(wanted)
    inputs: list[tuple[Node, Set[str]]] = [
        (child, set(child.columns) if needed is None else child.features.keys() & needed) for child in node.children
    ]
    if isinstance(node, Zip) and node.length is not None:
        return [(part, columns) for part, columns in inputs if columns] or inputs[:1]
    return inputs


def _cursor() -> dict[str, Any]:
    return {"shard_idx": 0, "shard_example_idx": 0, "bookmark": []}


def _listed(names: Mapping[str, str]) -> str:
    return f"({', '.join(new if new == old else f'{old} as {new}' for new, old in names.items())})"


def _renamed(features: Features, names: Mapping[str, str]) -> Features:
    renamed = Features()
    renamed.update((new, features[old]) for new, old in names.items())
    return renamed


def _updated(features: Features, changes: Features) -> Features:
    updated = pick(features, features)
    updated.update(changes)
    return updated
