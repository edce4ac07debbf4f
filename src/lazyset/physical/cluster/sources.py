"""A job's result as a source. The driver has a record for each partition, and reads one only when asked for rows."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property, reduce
from typing import Any, NamedTuple

import pyarrow as pa

from lazyset.features import Features
from lazyset.features.arrays import Integers, slice_table
from lazyset.features.cast import conform
from lazyset.features.schema import pick
from lazyset.features.types import NULL, identical
from lazyset.features.widen import widen
from lazyset.physical.cluster.exchange import bytes_of, table_from
from lazyset.physical.cluster.job import RESULT, Job
from lazyset.physical.cluster.partitions import Partitions, numbers_of, table_of, table_of_numbers
from lazyset.physical.reader import access, single_pass, verify_sources
from lazyset.physical.results import row_bytes
from lazyset.plan.node import Node
from lazyset.plan.nodes import Scan, is_from_files, named_files
from lazyset.plan.source import START, Cursor, RowGroup, Source, SourceBatch


class _File(NamedTuple):
    name: str
    num_rows: int
    nbytes: int


class _JobResult(Source):
    def __init__(self, job: Job, files: Sequence[_File], features: Features, made_from: Node) -> None:
        self._folder, self._files, self.features = job.folder, [file for file in files if file.num_rows], features
        self.num_shards, self._identity, self._label = len(self._files), job.identity, job.label
        self.from_files, self.named_files = is_from_files(made_from), named_files(made_from) or None
        job.folder.keep_while(self)

    def scan(self, shard: int, columns: Sequence[str], start: Cursor = START) -> Iterator[SourceBatch]:
        try:
            stored = table_from(self._folder.read(self._files[shard].name))
        except FileNotFoundError as error:
            error.add_note(f"The partitions of {self._label!r} were removed while in use. Run the program again.")
            raise
        if start.row < stored.num_rows:
            features = pick(self.features, columns)
            yield SourceBatch(self._rows(slice_table(stored, start.row, stored.num_rows), features), features, start)

    @abstractmethod
    def _rows(self, stored: pa.Table, features: Features) -> pa.Table:
        """Returns these columns of the rows that some of a file stands for."""

    def describe(self) -> str:
        return f"{self.num_shards} partitions of {self._label}"

    @property
    def identity(self) -> str:
        return self._identity

    @cached_property
    def row_groups(self) -> list[list[RowGroup]]:
        return [[RowGroup(file.num_rows, file.nbytes)] for file in self._files]

    @cached_property
    def num_rows(self) -> int:
        return sum(file.num_rows for file in self._files)

    @cached_property
    def row_bytes(self) -> int:
        return max(1, -(-sum(file.nbytes for file in self._files) // max(self.num_rows, 1)))


class _Rows(_JobResult):
    """Files of rows. Each may have narrower types than the whole."""

    def _rows(self, stored: pa.Table, features: Features) -> pa.Table:
        return conform(stored, features)

    @property
    def mapped(self) -> bool:
        return self._folder.fs is None


class _Selection(_JobResult):
    """Files of row numbers. The rows themselves stay where they are."""

    reads_a_plan = True

    def __init__(self, job: Job, files: Sequence[_File], plan: Node) -> None:
        super().__init__(job, files, plan.features, plan)
        self._plan = plan

    def _rows(self, stored: pa.Table, features: Features) -> pa.Table:
        return single_pass.fetch(self._plan, list(features), numbers_of(stored, "row"))

    def verify(self) -> None:
        verify_sources(self._plan)


def write_rows(job: Job, count: int, rows_of: Callable[[int], Node]) -> list[Any]:
    """Has each of so many tasks write a partition of the result, and returns their reports."""
    folder = job.folder

    def write(number: int) -> list[Any]:
        plan = access.materialize(rows_of(number))
        folder.write(name := f"{RESULT}-{number}", content := bytes_of(table := table_of(plan)))
        return [name, table.num_rows, len(content), plan.features.to_dict() if table.num_rows else {}]

    return job.run(RESULT, count, write)


def write_selection(job: Job, parts: Partitions, kept_of: Callable[[int], Integers]) -> list[Any]:
    """Has a task write the ascending numbers of the rows that each partition keeps, and returns their reports."""
    folder, width = job.folder, row_bytes(parts.plan)

    def write(number: int) -> list[Any]:
        folder.write(name := f"{RESULT}-{number}", bytes_of(table_of_numbers(row=(kept := kept_of(number)))))
        return [name, len(kept), len(kept) * width]

    return job.run(RESULT, len(parts), write)


def written_rows(job: Job, compute: Callable[[Job], list[Any]], node: Node) -> Node:
    """Returns the plan of the rows that a job gives for a step, whose last stage is `write_rows`."""
    reports, features = job.manifest(compute), node.features
    if node.provisional and (found := [Features.from_dict(report[3]) for report in reports if report[3]]):
        names = dict.fromkeys(name for each in found for name in each)
        widest = {name: reduce(widen, (each.get(name, NULL) for each in found)) for name in names}
        # The step's own features also say how far media paths may lead.
        features = Features({n: features[n] if identical(features.get(n, {}), widest[n]) else widest[n] for n in names})
    return Scan.of(_Rows(job, [_File(*report[:3]) for report in reports], features, node))


def selected_rows(job: Job, compute: Callable[[Job], list[Any]], plan: Node) -> Node:
    """Returns the plan of the rows that a job keeps of another, whose last stage is `write_selection`."""
    return Scan.of(_Selection(job, [_File(*report) for report in job.manifest(compute)], plan))
