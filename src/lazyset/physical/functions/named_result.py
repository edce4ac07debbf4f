"""`cache_file_name`: a function's result in an Arrow file of the user's choosing."""

import os
from collections.abc import Iterable

import pyarrow as pa

from lazyset.errors import DatasetGenerationError
from lazyset.features import Features, Value
from lazyset.features.arrays import from_numbers
from lazyset.io.formats.arrow.reader import ArrowReader
from lazyset.io.formats.arrow.writer import write_arrow
from lazyset.io.fs.files import DataFile
from lazyset.io.open_files import open_arrow
from lazyset.physical.functions.start import Start
from lazyset.physical.identities import rows_identity
from lazyset.physical.operators.filter import FilterOperator
from lazyset.physical.reader import access, single_pass
from lazyset.physical.results import started
from lazyset.plan.identity import identity_of
from lazyset.plan.node import Node
from lazyset.plan.nodes import PythonFilter, PythonStep, Scan
from lazyset.plan.positions import as_array, select
from lazyset.store.atomic import atomic_file

_KEY = b"lazyset.fingerprint"


def run_into_file(start: Start, path: str | os.PathLike[str], *, reuse: bool) -> Node:
    """Returns the step's rows by way of the file at `path`, which is replaced if another plan wrote it.

    A map's file holds its rows, and a filter's their numbers.
    """
    node: PythonStep = start.node
    path = os.fspath(path)
    name = identity_of(node.call.identity, rows_identity(node.child)).encode()
    if not (reuse and start.function.identity and _written_by(path) == name):
        node = start.run()
        tables: Iterable[pa.Table]
        if isinstance(operator := started(node), FilterOperator):
            numbers = from_numbers(as_array(operator.positions))
            tables, features = [pa.table({"indices": numbers})], Features(indices=Value("int64"))
        else:
            resolved = access.materialize(node)
            tables, features = single_pass.tables(resolved), resolved.features
        with atomic_file(path) as sink:
            write_arrow(sink, tables, features, {_KEY: name})
    rows = Scan.of(open_arrow(path))
    if isinstance(node, PythonFilter):
        return select(node.child, access.fetch(rows, ["indices"], range(access.count(rows))).column(0).to_numpy())
    return rows


def _written_by(path: str) -> bytes | None:
    try:
        reader = ArrowReader(DataFile(path))
        return (reader.schema.metadata or {}).get(_KEY) if reader.mapped else None
    except (FileNotFoundError, DatasetGenerationError):
        return None
