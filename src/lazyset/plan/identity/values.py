"""The identity of any Python value, from its content and that of all that it refers to."""

import copyreg
import gc
import hashlib
import re
import sys
import uuid
from collections.abc import Callable, Collection, Iterator
from functools import cached_property
from itertools import compress
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

import numpy as np
import xxhash

from lazyset.errors import LazysetError
from lazyset.plan.identity import code
from lazyset.plan.identity.libraries import is_tensor, is_tokenizer, library_content

SCALARS = frozenset({str, int, float, bool, bytes, complex, type(None), type(Ellipsis)})

_PLAIN_CONTAINERS = frozenset({list, tuple, dict})
_MOST_PLAIN_DEPTH = 32
_SET_BY_AN_IMPORT = frozenset(
    "__annotate__ __builtins__ __cached__ __loader__ __path__ __spec__ __warningregistry__".split()
)
_LOOK_UP_NAMES = ("eval", "exec", "globals", "__import__")
_NAME_IN_A_QUERY = re.compile(r"@(\w+)")  # pandas looks these up among its caller's variables.
_VIEWS: tuple[type, ...] = (type({}.keys()), type({}.values()), type({}.items()))


class NoIdentity(LazysetError):
    """Nothing tells whether a value is the same as another. The message names the part that is to blame."""


def identity_of(*values: object) -> str:
    """Returns the identity of the values, or raises `NoIdentity`."""
    return Hasher().identity_of(values)


def identity_or_unique(*values: object) -> str:
    """Returns the identity of the values, or if they have none, one that nothing else has."""
    try:
        return identity_of(*values)
    except NoIdentity:
        return unique_identity()


def unique_identity() -> str:
    return uuid.uuid4().hex


def is_flat(items: Collection[object]) -> bool:
    """Tells whether the items are all numbers, text or None. Large vocabularies are, and need no loop in Python."""
    return SCALARS.issuperset(map(type, items))


def is_plain(items: Collection[object]) -> bool:
    """Tells whether the items are flat, or trees of lists, tuples and dicts with flat leaves, as JSON gives.

    It looks at a whole level at a time, so that large tables need no loop in Python either.
    """
    seen: set[int] = set()
    for _ in range(_MOST_PLAIN_DEPTH):
        if not (types := set(map(type, items)) - SCALARS):
            return True
        containers = list(compress(items, map(_PLAIN_CONTAINERS.__contains__, map(type, items))))
        count = len(seen) + len(containers)
        seen.update(map(id, containers))
        if not types <= _PLAIN_CONTAINERS or len(seen) < count:
            return False
        items = gc.get_referents(*containers)  # All that they hold, but for a dict's keys if those are all text.
    return False


class Hasher:
    """Finds one identity, and remembers the code that it met on the way."""

    def __init__(self, *, with_tokenizers: bool = True) -> None:
        """Without `with_tokenizers`, a library's tokenizer counts by its class alone."""
        self._with_tokenizers, self.met_a_tokenizer = with_tokenizers, False
        self.functions: list[FunctionType] = []
        """The functions that counted by value."""
        self.packages: set[str] = set()
        """The libraries that were referred to."""
        self.addresses: list[int] = []
        """Where the values of each array or tensor begin."""
        self._hash = hashlib.sha256()
        self._seen: dict[int, tuple[int, object]] = {}

    def identity_of(self, value: object) -> str:
        try:
            self._add(value)
        except RecursionError:
            raise NoIdentity("a value that is nested too deeply") from None
        return self._hash.hexdigest()[:32]

    def _add(self, value: Any) -> None:
        cls = type(value)
        if cls in SCALARS:
            self._hash.update(code.marshalled(value))
        elif cls is tuple:
            self._add_items(b"(", value)
        elif id(value) in self._seen:
            self._hash.update(b"@%d;" % self._seen[id(value)][0])
        else:
            self._seen[id(value)] = len(self._seen), value  # Held, so that no other object gets its id.
            self._add_object(value, cls)

    def _add_object(self, value: Any, cls: type) -> None:
        if cls is list:
            self._add_items(b"[", value)
        elif cls is dict:
            self._add_items(b"{", value.keys())
            self._add_items(b"}", value.values())
        elif cls in (set, frozenset):  # Their own order differs between processes.
            name: Callable[[Any], Any] = code.marshalled if is_plain(value) else self._identity_apart
            self._add_items(b"<" if cls is set else b">", sorted(map(name, value)))
        else:
            self._hash.update(b"#")
            self._add(self._content(value, cls))

    def _add_items(self, mark: bytes, items: Collection[object]) -> None:
        self._hash.update(b"%b%d:" % (mark, len(items)))
        if is_plain(items):
            self._hash.update(b"=" + code.marshalled(list(items)))
        else:
            for item in items:
                self._add(item)

    def _identity_apart(self, value: object) -> str:
        hasher = Hasher()
        hasher.functions, hasher.packages = self.functions, self.packages
        return hasher.identity_of(value)

    def _content(self, value: Any, cls: type) -> object:
        """Returns simpler values that say all about this one. The first tells what kind of thing it is."""
        if issubclass(cls, type | FunctionType) and (name := code.library_name(value)):
            self.packages.add(name[0].partition(".")[0])
            return "library", name
        if issubclass(cls, type):
            return "class", value.__qualname__, cls, value.__bases__, code.class_members(value)
        if issubclass(cls, ModuleType):
            return self._module_content(value)
        if cls is FunctionType:
            return self._function_content(value)
        if cls is CodeType:
            return "code", code.code_identity(value)
        if (cls.__module__, cls.__name__) == ("annotationlib", "ForwardRef"):  # It holds its class's whole scope.
            return "annotation", value.__forward_arg__
        if is_tokenizer(value) and code.library_name(cls):
            self.met_a_tokenizer = True
            if not self._with_tokenizers:
                return "tokenizer", cls
        if issubclass(cls, np.ndarray):
            self.addresses.append(value.ctypes.data)
        if cls in (np.ndarray, np.memmap) and not value.dtype.hasobject:
            octets = np.ascontiguousarray(value).reshape(-1).view(np.uint8)
            return "array", value.dtype.descr, value.shape, xxhash.xxh3_128_digest(octets.data)
        try:
            if is_tensor(value):
                self.addresses.append(value.data_ptr())
            content = _wrapped(value, cls) or library_content(value)
            return ("reduced", *self._reduced(value)) if content is None else (cls, content)
        except (NoIdentity, RecursionError):
            raise
        except Exception as error:  # Any object may refuse to be pickled, in any way.
            raise NoIdentity(f"a {cls.__module__}.{cls.__qualname__}") from error

    def _function_content(self, function: FunctionType) -> object:
        self.functions.append(function)
        definition = function.__code__, function.__defaults__, function.__kwdefaults__, vars(function)
        scope, mentions = function.__globals__, code.mentions_in(function.__code__)
        if not code.is_users_file(function.__code__.co_filename):  # Such as a decorator around the user's function.
            return "function", definition, code.closure_of(function), sys.modules.get(scope.get("__name__", ""))
        if hidden := [name for name in _LOOK_UP_NAMES if name in mentions.globals and name not in scope]:
            raise NoIdentity(f"a call of {hidden[0]}")
        queried = sorted(name for text in mentions.texts for name in _NAME_IN_A_QUERY.findall(text))
        variables = [(name, scope[name]) for name in (*mentions.globals, *queried) if name in scope]
        variables += code.closure_of(function).items()
        used = [(name, _used_of(value, mentions.paths.get(name, [()]))) for name, value in variables]
        return "function", definition, used, list(map(self._imported, mentions.imports))

    def _imported(self, name: str) -> object:
        package = name.partition(".")[0]
        if code.is_library(package):  # Its version is not known until it has been imported.
            self.packages.add(package)
            return name
        if name not in sys.modules:
            raise NoIdentity(f"an import of {name or 'its own package'} inside a function")
        return sys.modules[package], sys.modules[name]

    def _module_content(self, module: ModuleType) -> object:
        if not code.is_users_module(module):
            self.packages.add(module.__name__.partition(".")[0])
            return "module", module.__name__, code.version_of(module.__name__)
        members = vars(module).items()
        return "module", module.__name__, {name: member for name, member in members if name not in _SET_BY_AN_IMPORT}

    def _reduced(self, value: Any) -> list[object]:
        """Returns what pickle would rebuild the value from."""
        reducer = copyreg.dispatch_table.get(type(value))
        recipe = reducer(value) if reducer else value.__reduce_ex__(4)
        if isinstance(recipe, str):  # A global of its module, such as a function written in C.
            return [recipe, sys.modules.get(getattr(value, "__module__", None) or type(value).__module__)]
        return [list(part) if index > 2 and isinstance(part, Iterator) else part for index, part in enumerate(recipe)]


def _used_of(value: object, paths: list[code.Path]) -> object:
    """Returns what counts of a variable: of the user's own module, only the members that the code names.

    A module that is passed on counts whole.
    """
    return tuple(code.through_modules(value, path) for path in paths) if code.is_users_module(value) else value


def _wrapped(value: Any, cls: type) -> tuple[object, ...] | None:
    """Returns what is inside a method, a decorator or a view, which pickle would refuse or only name."""
    if cls is MethodType:
        return value.__func__, value.__self__
    if issubclass(cls, property):
        return value.fget, value.fset, value.fdel
    if issubclass(cls, staticmethod | classmethod):
        return (value.__func__,)
    if issubclass(cls, cached_property):
        return (value.func,)
    if hasattr(cls, "cache_info"):  # What `functools.cache` makes.
        return (value.__wrapped__,)
    if cls is MappingProxyType:
        return (dict(value),)
    if cls in _VIEWS:
        return (list(value),)
    if hasattr(cls, "_content_for_identity"):  # One of lazyset's own.
        return (value._content_for_identity(),)
    return None
