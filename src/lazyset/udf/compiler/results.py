"""What a compiled function gives on a dataset: columns of the very types that Python's values would be given."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from lazyset.errors import CastError, SchemaError
from lazyset.features import ClassLabel, Feature, Value
from lazyset.features.arrays import (
    Integers,
    from_numbers,
    list_parts,
    make_list,
    make_struct,
    single_array,
    struct_parts,
)
from lazyset.features.infer import Typed, declare_column, fit_column
from lazyset.features.types import NULL, feature_of, identical, leaves, replace_leaves
from lazyset.plan.steps import Derived, Outputs
from lazyset.udf.compiler.conversion import to_arrow
from lazyset.udf.compiler.evaluation import Compiler, Evaluated
from lazyset.udf.compiler.values import Untranslatable
from lazyset.udf.filtering import filter_result, mask_result
from lazyset.udf.inputs import Inputs
from lazyset.udf.mapping import MapResult, as_declared, joined_column

_INTEGER, _FLOAT = Value("int64"), Value("float64")


def compiled_result(compiler: Compiler, inputs: Inputs, rank: int | None) -> Derived | None:
    """Returns the function's result for the inputs, or None if Python must run them all."""

    def read(name: str) -> tuple[pa.ChunkedArray, Feature]:
        return inputs.read(name), inputs.features[name]

    def finish(found: Evaluated) -> Derived:
        try:
            return _derived(inputs, compiler.outputs, rank, found)
        except (CastError, SchemaError):  # Python's way of running then raises it, with the row.
            raise Untranslatable("a value that does not fit its column") from None

    return compiler.attempt(inputs.call, inputs.features, read, inputs.numbers, finish, rank)


def _derived(inputs: Inputs, outputs: Outputs | None, rank: int | None, found: Evaluated) -> Derived:
    length = int(found.lengths.sum()) if inputs.call.batched else len(inputs.numbers)
    arrays = {name: to_arrow(value, length) for name, value in found.columns.items() if value is not None}
    left = np.flatnonzero(found.for_python)
    if len(left) and (inputs.call.batched or 2 * len(left) > length):
        raise Untranslatable("too many rows that fail a guard")
    if len(left):
        compiled = np.flatnonzero(~found.for_python)
        arrays = {name: array.take(from_numbers(compiled)) for name, array in arrays.items()}
    if outputs is None:
        assert found.passes is not None
        derived = mask_result(found.passes[compiled] if len(left) else found.passes, inputs)
    else:
        names = [name for name in inputs.features if name in found.columns]
        changed = {name: _typed(name, array, inputs, outputs) for name, array in arrays.items()}
        lengths = tuple(found.lengths.tolist())
        derived = Derived(
            length, tuple(dict.fromkeys([*names, *found.columns])), changed, found.may_resize, lengths=lengths
        )
    if len(left):
        derived = _with_rows(
            derived._replace(num_rows=length), compiled, _from_python(inputs, outputs, rank, left), left
        )
    return derived if outputs is None or outputs.features is None else as_declared(derived, inputs, outputs)


def _typed(name: str, array: pa.Array, inputs: Inputs, outputs: Outputs) -> Typed:
    array = _without_unseen_types(array)
    inferred = replace_leaves(feature_of(array.type), lambda leaf: _INTEGER if _is_integer(leaf) else leaf)
    declared, previous = outputs.features.get(name) if outputs.features else None, inputs.features.get(name)
    if any(not isinstance(leaf, Value | ClassLabel) for leaf in leaves(declared or previous or NULL)):
        raise Untranslatable("a column that only Python can encode")
    if previous is not None and declared is None and (NULL in leaves(inferred) or not outputs.keep_types):
        raise Untranslatable("a column whose type depends on whether its values are the very same objects")
    return fit_column(name, array, inferred, previous) if declared is None else declare_column(name, array, declared)


def _is_integer(leaf: Feature) -> bool:
    return isinstance(leaf, Value) and pa.types.is_integer(leaf.pa_type)


def _without_unseen_types(array: pa.Array) -> pa.Array:
    """Returns the array with the null type wherever it has no value, since Python's values would tell no type there."""
    if array.null_count == len(array):
        return pa.nulls(len(array))
    if pa.types.is_struct(array.type):
        members = {name: _without_unseen_types(member) for name, member in struct_parts(array).items()}
        return make_struct(members, len(array), None)
    if pa.types.is_large_list(array.type):
        lengths, items = list_parts(array)
        return make_list(lengths, _without_unseen_types(items), None)
    return array


def _from_python(inputs: Inputs, outputs: Outputs | None, rank: int | None, rows: Integers) -> Derived:
    """Returns Python's result for these of the rows. If that raises, Python must run them all, to raise in order."""
    indices, numbers = from_numbers(rows), [inputs.numbers[row] for row in rows.tolist()]
    call = replace(inputs.call, on_error="raise", retries=0)
    few = Inputs(call, inputs.features, lambda name: inputs.read(name).take(indices), numbers)
    try:
        results = few.results(rank)
        if few.failure:
            raise few.failure
        return filter_result(few, results) if outputs is None else MapResult(few, results, outputs).whole()
    except Exception:
        raise Untranslatable("a row for which Python raises") from None


def _with_rows(derived: Derived, rows: Integers, other: Derived, other_rows: Integers) -> Derived:
    """Returns two results as one, each row in its place."""
    if other.names != derived.names or other.changed.keys() != derived.changed.keys() or other.idle:
        raise Untranslatable("rows with other columns")
    order = from_numbers(np.argsort(np.concatenate([rows, other_rows]), kind="stable"))
    changed = {}
    for name, typed in derived.changed.items():
        first, second = typed.feature, other.changed[name].feature
        if not (identical(first, second) or NULL in (first, second) or (first, second) == (_FLOAT, _INTEGER)):
            raise Untranslatable("rows with other types")
        both = joined_column(name, [typed, other.changed[name]], range(derived.num_rows), use_json=False)
        changed[name] = Typed(single_array(both.array).take(order), both.feature)
    return derived._replace(changed=changed)
