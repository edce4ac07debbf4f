"""What a function's code says about it, including the branches that the first batch did not take."""

import dis
import os
import site
import sysconfig
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, lru_cache
from types import CodeType

import lazyset.errors
from lazyset.execution.functions.doubt import Doubt
from lazyset.plan.fingerprint import digest

_BUILTINS = {
    Doubt.READS: "open input",
    Doubt.WRITES: "print breakpoint",
    Doubt.UNFROZEN: "eval exec globals __import__",
}
_ATTRIBUTES = {
    Doubt.READS: "now utcnow today time time_ns perf_counter monotonic environ getenv getcwd exists isfile "
    "load loadtxt genfromtxt fromfile memmap memory_map imread ParquetFile from_file from_pretrained load_file",
    Doubt.WRITES: "stdout stderr warn warning info debug",
    Doubt.WRITES | Doubt.CHANGES_FILES: "write_text write_bytes write_table write_parquet write_csv "
    "to_parquet to_csv save save_file tofile imwrite mkdir makedirs unlink system",
    Doubt.UNFROZEN: "import_module __subclasses__",
    Doubt.RANDOM: "random rand randn randint randperm rand_like randn_like multinomial bernoulli urandom uuid1 uuid4 "
    "token_hex token_bytes token_urlsafe sample shuffle choice permutation rvs",
}
_MUTATING = "append appendleft extend insert add update setdefault pop popitem popleft remove discard clear put"
_MUTATORS = frozenset(_MUTATING.split())
_STORES = ("STORE_SUBSCR", "STORE_ATTR", "STORE_SLICE", "DELETE_SUBSCR", "DELETE_ATTR")
_DOUBT_OF_BUILTIN = {name: doubt for doubt, names in _BUILTINS.items() for name in names.split()}
_DOUBT_OF_ATTRIBUTE = {name: doubt for doubt, names in _ATTRIBUTES.items() for name in names.split()}


@dataclass(frozen=True)
class CodeFacts:
    globals: tuple[str, ...]
    attributes: frozenset[str]
    imports: frozenset[str]
    changed: frozenset[str]
    """The global and enclosed names, and `self`, whose objects it changes, as `seen.add(x)` does."""
    rebinds: bool
    """Whether it assigns a global or enclosed name."""
    doubt: Doubt
    digest: str


@lru_cache(maxsize=1024)
def facts_of(code: CodeType) -> CodeFacts:
    names: dict[str, None] = {}
    attributes, imports, changed, rebinds, doubt = set(), set(), set(), False, Doubt.NONE
    is_method = code.co_argcount and code.co_qualname.rpartition(".")[0][-1:] not in ("", ">")
    instance = code.co_varnames[0] if is_method and code.co_name not in ("__init__", "__post_init__") else ""
    for inner in _nested(code):
        begins_with: dict[object, str] = {}
        for step in dis.get_instructions(inner):
            # An expression's instructions all start where its first name does.
            place = step.positions and step.positions[::2]
            if step.opname in ("LOAD_GLOBAL", "LOAD_NAME"):
                names[step.argval] = None
                begins_with[place] = step.argval
                doubt |= _DOUBT_OF_BUILTIN.get(step.argval, Doubt.NONE)
            elif step.opname.startswith(("LOAD_FAST", "LOAD_DEREF")) and step.argval in (instance, *code.co_freevars):
                begins_with[place] = step.argval
            elif step.opname in ("LOAD_ATTR", "LOAD_METHOD", "IMPORT_FROM"):
                attributes.add(step.argval)
                doubt |= doubt_of_name(step.argval)
            elif step.opname == "IMPORT_NAME":
                imports.add(step.argval)
            elif step.opname in ("STORE_GLOBAL", "DELETE_GLOBAL") or (
                step.opname == "STORE_DEREF" and step.argval in code.co_freevars
            ):
                rebinds, doubt = True, doubt | Doubt.MEMORY
            mutates = step.opname in _STORES or (
                step.opname in ("LOAD_ATTR", "LOAD_METHOD") and step.argval in _MUTATORS
            )
            if mutates and place in begins_with:
                changed.add(begins_with[place])
    texts = (each for inner in _nested(code) for each in inner.co_consts if isinstance(each, str))
    if attributes & {"query", "eval"} and any("@" in text for text in texts):  # pandas looks such names up itself.
        doubt |= Doubt.UNFROZEN
    return CodeFacts(
        tuple(names), frozenset(attributes), frozenset(imports), frozenset(changed), rebinds, doubt, _digest(code)
    )


def doubt_of_name(name: str) -> Doubt:
    """What a library's function or attribute of this name usually does."""
    return Doubt.READS if name.startswith(("read_", "scan_")) else _DOUBT_OF_ATTRIBUTE.get(name, Doubt.NONE)


@lru_cache(maxsize=4096)
def is_users_file(path: str) -> bool:
    """Whether code from this file is the user's own, as opposed to Python's or an installed library's."""
    if path.startswith("<"):
        return not path.startswith("<frozen")
    real = os.path.realpath(path)
    # Another environment's packages may be on the path too.
    return not real.startswith(_library_folders()) and f"{os.sep}site-packages{os.sep}" not in real


@cache
def _library_folders() -> tuple[str, ...]:
    paths = sysconfig.get_paths()
    folders = [paths[key] for key in ("stdlib", "platstdlib", "purelib", "platlib")]
    folders += [*site.getsitepackages(), site.getusersitepackages(), os.path.dirname(lazyset.errors.__file__)]
    return tuple(os.path.join(os.path.realpath(folder), "") for folder in folders)


def _nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _nested(constant)


def _digest(code: CodeType) -> str:
    """Of what the code does. Its file and line numbers are left out, so moving it changes nothing."""
    constants = [
        _digest(each)
        if isinstance(each, CodeType)
        else sorted(map(repr, each))
        if isinstance(each, frozenset)
        else each
        for each in code.co_consts
    ]
    names = code.co_names, code.co_varnames, code.co_freevars
    return digest(code.co_code, code.co_exceptiontable, code.co_argcount, code.co_kwonlyargcount, constants, names)
