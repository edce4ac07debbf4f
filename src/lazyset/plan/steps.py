"""The parameters of the nodes that run something of the user's: expressions and Python functions."""

import pickle
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Protocol

import pyarrow as pa

from lazyset.features import Feature, Features
from lazyset.features.infer import Typed

EngineName = Literal["Polars", "DuckDB", "pyarrow"]
OnError = Literal["raise", "skip", "null"]


@dataclass(frozen=True, eq=False)
class Expression:
    """A Polars expression or a SQL one, already checked against the columns it is for."""

    engine: EngineName
    native: Any
    text: str
    identity: str
    inputs: Features
    """The columns that it reads."""
    outputs: Features
    row_wise: bool
    """False when a value depends on other rows, as with `mean`, `shift` and `over ()`."""
    repeatable: bool
    """False when evaluating it again may give other values, as with `random()`."""
    calls_python: bool = False
    has_exact_type: bool = True
    """False when the engine holds the values in a type of its own, which a later step would compare differently."""
    merging: Any = None
    """The aggregate that exactly combines this one's results for parts of a group, as `sum` does for `count`."""

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(self.inputs)


def output_features(expressions: Sequence[Expression]) -> Features:
    """Returns the columns that the expressions give, in order."""
    return Features(item for expression in expressions for item in expression.outputs.items())


def columns_read(expressions: Sequence[Expression]) -> set[str]:
    return {name for expression in expressions for name in expression.inputs}


class Presenter(Protocol):
    """Turns Arrow into what a user asked for with `with_format`."""

    @property
    def name(self) -> str | None: ...

    @property
    def tabular(self) -> bool:
        """Whether rows and batches are tables rather than dicts."""

    def values(self, column: pa.ChunkedArray, feature: Feature) -> list[Any]:
        """Returns the column's value in each row."""

    def column(self, column: pa.ChunkedArray, feature: Feature) -> Any:
        """Returns the column as it appears in a batch."""

    def rows(self, table: pa.Table, features: Features) -> list[Any]: ...

    def batch(self, table: pa.Table, features: Features) -> Any: ...

    def loose_value(self, value: Any) -> Any:
        """Returns the formatted form of a value that a stream's function returned, and so never was Arrow."""

    def loose_column(self, values: Sequence[Any]) -> Any:
        """Returns values that never were Arrow as they appear in a batch."""


@dataclass(frozen=True, eq=False)
class Call:
    """A user's function, and how `map` or `filter` calls it."""

    verb: Literal["map", "filter"]
    function: Callable[..., Any]
    presenter: Presenter
    site: str
    """The file and line of the user's call."""
    kwargs: Mapping[str, Any] = field(default_factory=dict)
    input_columns: tuple[str, ...] | None = None
    with_indices: bool = False
    with_rank: bool = False
    batched: bool = False
    batch_size: int | None = 1000
    """None makes the whole input one batch."""
    drop_last_batch: bool = False
    on_error: OnError = "raise"
    retries: int = 0
    concurrency: int | None = None
    """How many async calls each process may have under way. None leaves it to the settings."""
    obstacle: str = ""
    """What kept the function from being proved, or nothing if it was."""
    why_not_compiled: str | None = None
    """What kept a proved function from being compiled, or nothing if it was. None if that was not tried."""
    may_edit_images: bool = True
    """False if it is proved to leave the images that it is given as they are, so that nothing need check them."""
    identity: str = ""
    """On a dataset, the identity of the function and of how it is called.

    On a stream, it is the identity of the data that a proved function captures.
    """
    repeatable: bool = False
    """Whether it is sure to give the same result for the same rows."""
    reusable: bool = False
    """Whether its result counts as from files if its input does. Not if it stays in memory, or has no identity."""
    signature: str = ""
    """On a stream, the looser name by which a state knows the function."""
    num_proc: int | None = None
    """On a stream, the number of processes that the user has asked for."""
    executor: Any = None
    """On a stream, where the user has asked for it to run."""

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"executor": None}  # One cannot be pickled, and a copy in a worker needs none.

    def __reduce_ex__(self, protocol: Any) -> Any:
        # A spawned DataLoader worker gets its stream through plain pickle, which refuses lambdas.
        context = sys.modules.get("multiprocessing.context")
        if context and context.get_spawning_popen() and "<" in getattr(self.innermost, "__qualname__", ""):
            from lazyset.plan.pickler import pickled

            return _call_from, (pickled(self.__getstate__()),)
        return super().__reduce_ex__(protocol)

    @property
    def tolerates_errors(self) -> bool:
        return self.on_error != "raise"

    @property
    def is_guarded(self) -> bool:
        """Whether an error is caught, to try again or to go on without the row."""
        return self.tolerates_errors or self.retries > 0

    @property
    def innermost(self) -> object:
        return getattr(self.function, "func", self.function)

    @property
    def name(self) -> str:
        return str(getattr(self.innermost, "__name__", type(self.innermost).__name__))


def _call_from(pickled: bytes) -> Call:
    return Call(**pickle.loads(pickled))


@dataclass(frozen=True, eq=False)
class Outputs:
    """How what a `map` function returns becomes columns."""

    remove: tuple[str, ...] = ()
    features: Features | None = None
    keep_types: bool = True
    use_json: bool = True
    casts_inputs: bool = True
    """Whether columns that pass through get their type in `features` too. If not, a later step gives it to them."""


class Failure(NamedTuple):
    """A row on which a function raised. It has one row in the result, without values of the function's."""

    row: int
    """Its place among the rows that went in."""
    output: int
    """Its place among the rows that came out."""
    error: str


class Derived(NamedTuple):
    """What a step made of some rows."""

    num_rows: int
    names: tuple[str, ...]
    """All its columns, in order. One that is not in `changed` is the input's own."""
    changed: dict[str, Typed]
    may_resize: bool = False
    """Whether other rows could come out more or fewer than they went in."""
    idle: bool = False
    """Whether the function returned None throughout."""
    mapped: bool = False
    """Whether the values lie in a mapped file, and take no memory."""
    lengths: tuple[int, ...] = ()
    """For a batched function, how many rows each call gave."""
    failures: tuple[Failure, ...] = ()

    @property
    def has_only_failures(self) -> bool:
        """Whether nothing tells yet which columns the function gives."""
        return bool(self.failures) and not self.names
