"""Proving that a function does nothing but compute its result from what it is given.

Its source is read as a syntax tree, and each name is resolved to its object. All that it can do must be on the allow
list, in every branch, whether or not any row takes that branch. Anything else makes it opaque.

    source.py     the tree of a function          allowed.py    the listed functions and methods
    syntax.py     statements and expressions      objects.py    tokenizers
    calls.py      calls and attributes            captures.py   what it uses from outside
    flow.py       variables, and the checks       keys.py       the columns that it may give
"""

import ast
import sys
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from typing import Any

from lazyset.features import Audio, Features, Image
from lazyset.features.media.base import Media
from lazyset.features.types import customs, leaves
from lazyset.plan.identity import identity_of
from lazyset.plan.identity.code import version_of
from lazyset.plan.steps import Call, Outputs
from lazyset.udf.proof.allowed import EDITS_AN_IMAGE
from lazyset.udf.proof.calls import Arguments
from lazyset.udf.proof.captures import Captures
from lazyset.udf.proof.flow import describe
from lazyset.udf.proof.keys import ROW
from lazyset.udf.proof.settings import LibrarySettings
from lazyset.udf.proof.syntax import Walker
from lazyset.udf.proof.values import DATA, Obstacle, Value
from lazyset.udf.row_use import columns_read

__all__ = ["LibrarySettings", "Obstacle", "Proof", "prove"]

_LISTED_FORMATS = (None, "numpy", "custom")
_DECODING_PACKAGES = {Image: ("PIL",), Audio: ("soundfile", "soxr", "av")}


@dataclass(frozen=True)
class Proof:
    call: Call
    trees: list[ast.AST]
    """The definition of the function, and of each helper that it calls."""
    columns: frozenset[str] | None
    """Every column that a map may give, or None if the data decides."""
    packages: frozenset[str]
    """The libraries whose versions and settings its results may depend on."""
    _captures: Captures

    def identity(self, settings: LibrarySettings) -> str:
        """Returns the identity of the code and of all that it uses, as that is now."""
        versions = [_version(package) for package in sorted(self.packages)]
        return identity_of(
            self._captures.content(_used_by(self.call)), versions, settings.content, sys.version_info[:2]
        )

    def data_identity(self) -> str:
        """Returns an identity that leaves out tokenizers, settings and the versions of libraries."""
        return identity_of(self._captures.content(_used_by(self.call), with_objects=False))

    @property
    def array_bytes(self) -> int:
        """Returns the size of the arrays that a copy would hold."""
        return sum(self._captures.array_sizes.values())

    @property
    def has_checks(self) -> bool:
        """Tells whether its code has an `assert` or a `raise`."""
        return any(isinstance(node, ast.Assert | ast.Raise) for tree in self.trees for node in ast.walk(tree))

    @property
    def has_tokenizer(self) -> bool:
        return self._captures.has_tokenizer

    @property
    def decodes_media(self) -> bool:
        """Tells whether it uses a library for images or sounds. Those release the GIL."""
        return any(package in self.packages for packages in _DECODING_PACKAGES.values() for package in packages)

    @property
    def may_edit_images(self) -> bool:
        attributes = {node.attr for tree in self.trees for node in ast.walk(tree) if isinstance(node, ast.Attribute)}
        return not EDITS_AN_IMAGE.isdisjoint(attributes | {name.rpartition(":")[2] for name in self._captures.listed})

    def watch(self) -> list[Callable[[], bool]] | None:
        """Returns tests that hold while the data that it captures stay as they are, or None if they are too large."""
        return self._captures.watch()

    def frozen(self, call: Call) -> Call:
        """Returns the call with a copy of the function, which no later change to what it captures can reach."""
        function, kwargs, _ = self._captures.copy(_used_by(self.call))
        return replace(call, function=function, kwargs=dict(kwargs))


def prove(call: Call, features: Features, outputs: Outputs | None) -> Proof:
    """Returns the proof for a function that is given rows with these features, or raises `Obstacle`."""
    if call.presenter.name not in _LISTED_FORMATS:
        raise Obstacle(f"the {call.presenter.name} format")
    packages = _decoding_packages(call, features)
    walker = Walker()
    try:
        result = _result_of(call, walker)
        while walker.has_grown:
            result = _result_of(call, walker)
        if outputs is None and not call.batched:
            walker.require_truth(result)
        else:
            walker.require_readable(result | DATA)
    except RecursionError:
        raise Obstacle("code or data that is nested too deeply") from None
    except Obstacle as obstacle:
        obstacle.hint = obstacle.hint or ("" if obstacle.what else describe(call.function))
        raise
    is_clear = outputs is not None and call.presenter.name != "custom"
    columns = walker.keys.columns(result, features, outputs.remove) if outputs and is_clear else None
    packages |= {"numpy"} | {name.partition(":")[0].partition(".")[0] for name in walker.captures.listed}
    return Proof(call, [scope.node for scope in walker.scopes.values()], columns, frozenset(packages), walker.captures)


@cache
def _version(package: str) -> str:
    if package not in _DECODING_PACKAGES[Audio]:
        return version_of(package)
    try:  # These may not have been imported yet, and some never will be.
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return ""


def _used_by(call: Call) -> tuple[Any, ...]:
    return call.function, tuple(call.kwargs.items()), getattr(call.presenter, "transform", None)


def _result_of(call: Call, walker: Walker) -> Value:
    """Goes through the code once, and returns what the function may give."""
    walker.has_grown = False
    walker.entered.clear()
    value_of, (function, kwargs, transform) = walker.captures.value_of, _used_by(call)
    row = Value.of(ROW, holding=[DATA])
    if transform is not None:
        row = walker.anything_in(walker.call(value_of(transform), Arguments("transform", [DATA]))) | DATA
        walker.require_ordered(row)
    given = [row] if call.input_columns is None else [walker.items(row)] * len(call.input_columns)
    given += [DATA] * (call.with_indices + call.with_rank)
    return walker.call(value_of(function), Arguments("call", given, {name: value_of(value) for name, value in kwargs}))


def _decoding_packages(call: Call, features: Features) -> set[str]:
    """Returns the libraries that decode the function's input, if all of them are listed."""
    packages: set[str] = set()
    for name in columns_read(call, features):
        for own in customs(features[name]):
            raise Obstacle(f"the {type(own).__name__} decoder of column {name!r}")
        for leaf in leaves(features[name]):
            if isinstance(leaf, Media) and leaf.decodes:
                if type(leaf) not in _DECODING_PACKAGES:
                    raise Obstacle(f"the {type(leaf).__name__} decoder of column {name!r}")
                packages.update(_DECODING_PACKAGES[type(leaf)])
    return packages
