"""Python functions that SQL may call, with types taken from their annotations."""

import datetime
import inspect
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from inspect import Parameter
from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin, get_type_hints, is_typeddict

import duckdb

from lazyset.engines.duckdb.session import Session
from lazyset.engines.duckdb.syntax import quote

_TYPES = {
    bool: "boolean",
    int: "bigint",
    float: "double",
    str: "varchar",
    bytes: "blob",
    datetime.date: "date",
    datetime.time: "time",
    datetime.datetime: "timestamp",
    datetime.timedelta: "interval",
}


@dataclass(frozen=True)
class Function:
    name: str
    function: Callable[..., Any]
    parameters: list[str]
    """The SQL type of each parameter that has no default."""
    takes_none: list[bool]
    result: str

    @classmethod
    def of(cls, name: str, function: Callable[..., Any]) -> "Function":
        if not callable(function) or inspect.iscoroutinefunction(function):
            raise TypeError(f"functions[{name!r}] must be a plain function, not {function!r}.")
        try:
            signature = inspect.signature(function, eval_str=True)
        except (ValueError, NameError) as error:
            raise TypeError(
                f"The types of {name} cannot be read ({error}). Wrap it in an annotated function."
            ) from None
        required = [each for each in signature.parameters.values() if each.default is each.empty]
        types = [_sql_type(each.annotation, f"The parameter {each.name} of {name}") for each in required]
        takes_none = [NoneType in get_args(each.annotation) for each in required]
        return cls(name, function, types, takes_none, _sql_type(signature.return_annotation, f"The result of {name}"))

    def register(self, session: Session) -> None:
        """Lets one session call it. DuckDB shares its functions among all cursors, but not its temporary macros."""
        lock, hidden = threading.Lock(), f"lazyset_function_{uuid.uuid4().hex}"

        def call(*values: Any) -> Any:
            if any(value is None and not is_taken for value, is_taken in zip(values, self.takes_none, strict=True)):
                return None
            try:
                with lock:  # DuckDB calls from several threads.
                    return self.function(*values)
            except Exception as error:
                error.add_note(f"While SQL was calling {self.name} on {str(values)[:200]}.")
                session.function_errors.append(error)
                raise

        names = [f"p{number}" for number in range(len(self.parameters))]
        # DuckDB counts the parameters.
        vars(call)["__signature__"] = inspect.Signature([Parameter(name, Parameter.POSITIONAL_ONLY) for name in names])
        types: Any = [duckdb.sqltype(each) for each in self.parameters]
        options: Any = {"null_handling": "special", "side_effects": True}
        session.cursor.create_function(hidden, call, types, duckdb.sqltype(self.result), **options)
        given = ", ".join(f"{name}::{kind}" for name, kind in zip(names, self.parameters, strict=True))
        session.cursor.sql(f"create temp macro {quote(self.name)}({', '.join(names)}) as {hidden}({given})")


def _sql_type(annotation: Any, what: str) -> str:
    origin, inner = get_origin(annotation), [each for each in get_args(annotation) if each is not NoneType]
    if origin in (Union, UnionType) and len(inner) == 1:
        return _sql_type(inner[0], what)
    if origin is list and inner:
        return f"{_sql_type(inner[0], what)}[]"
    if origin is dict and inner:
        return f"map({_sql_type(inner[0], what)}, {_sql_type(inner[1], what)})"
    if is_typeddict(annotation):
        fields = (f"{quote(name)} {_sql_type(each, what)}" for name, each in get_type_hints(annotation).items())
        return f"struct({', '.join(fields)})"
    if annotation not in _TYPES:
        found = "has no annotation" if annotation is inspect.Signature.empty else f"is annotated {annotation}"
        known = ", ".join(each.__name__ for each in _TYPES)
        raise TypeError(f"{what} {found}. SQL needs one of {known}, or a list, dict or TypedDict of those.")
    return _TYPES[annotation]
