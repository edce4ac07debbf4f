"""The error for an option that a method does not have."""

import inspect
import sys
from collections.abc import Callable, Iterable
from difflib import get_close_matches
from functools import wraps
from types import CodeType, FrameType
from typing import Any


def require_options(
    given: Iterable[str], known: Iterable[str], *, of: str = "", error: type[Exception] = TypeError, advice: str = ""
) -> None:
    """Raises for the first option that is not known, naming the method that the user called and its nearest option.

    `of` says whose options these are, as in "the format 'csv'".
    """
    known = list(known)
    if (unknown := next((name for name in given if name not in known), None)) is None:
        return
    if method := _called_method():
        named = method.co_varnames[: method.co_argcount + method.co_kwonlyargcount]
        own = [name for name in named if name not in ("self", "cls")]
        name = method.co_qualname.removesuffix(".__init__").rpartition(".")[2]
        problem = f"{name} has no option {unknown!r}" + f" for {of}" * bool(of)
    else:
        own, problem = [], f"There is no option {unknown!r}" + f" for {of}" * bool(of)
    hint = _suggestion(unknown, known + own)
    listed = f"Its further options are {', '.join(sorted(known))}." if known else "It takes no further options."
    raise error(f"{problem}.{hint} {advice or listed}")


def naming_nearest_option(method: Callable[..., Any]) -> Callable[..., Any]:
    """Returns a method whose error for an unknown keyword names the nearest one, as Python's does only from 3.13 on."""

    @wraps(method)
    def checked(*args: Any, **kwargs: Any) -> Any:
        try:
            return method(*args, **kwargs)
        except TypeError:
            known = options_of(method, besides=["cls"])
            if (unknown := next((name for name in kwargs if name not in known), None)) is None:
                raise
        listed = f"Its options are {', '.join(known)}." if known else "It takes none."
        raise TypeError(f"{method.__name__} has no option {unknown!r}.{_suggestion(unknown, known)} {listed}")

    return checked


def _suggestion(unknown: str, known: list[str]) -> str:
    abbreviations = sorted(
        (name for name in known if len(name) > 2 and unknown.startswith(name)), key=len, reverse=True
    )
    nearest = get_close_matches(unknown, known, 1, 0.8) or abbreviations or get_close_matches(unknown, known, 1)
    return f" Did you mean {nearest[0]!r}?" if nearest else ""


def options_of(function: Callable[..., Any], *, besides: Iterable[str] = ()) -> list[str]:
    """Returns the names of the arguments that a function takes by keyword."""
    parameters, left_out = inspect.signature(function).parameters.values(), {"self", *besides}
    kinds = inspect.Parameter.POSITIONAL_OR_KEYWORD, inspect.Parameter.KEYWORD_ONLY
    return [each.name for each in parameters if each.kind in kinds and each.name not in left_out]


def _called_method() -> CodeType | None:
    """Returns the outermost public function of lazyset's that takes `**kwargs`.

    Options pass through several layers before one knows which are valid, and the stack saves each handing a name on.
    """
    found = None
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] in ("lazyset", "functools", "contextlib"):
        code = frame.f_code
        is_public = "<locals>" not in code.co_qualname and (code.co_name == "__init__" or code.co_name[0] != "_")
        if is_public and code.co_flags & inspect.CO_VARKEYWORDS and frame.f_globals["__name__"].startswith("lazyset"):
            found = code
        frame = frame.f_back
    return found
