"""A sharded export on the cluster. A task takes a partition from its source, through its last row-wise steps, to files.

The files wait in a hidden folder beside the export's draft, which outlives a failure. So a rerun writes only the rest.
"""

import os
import posixpath
import shutil
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from lazyset.errors import SchemaError
from lazyset.features.types import identical
from lazyset.io.fs.remote import REQUESTS_AT_ONCE
from lazyset.io.shard_files import Shard, ShardFiles
from lazyset.physical.cluster.job import Abandoned, Job, one_bar
from lazyset.physical.cluster.pipelines import Pipeline
from lazyset.physical.identities import rows_identity
from lazyset.physical.parallel_export import FilesFor, Sharding, Written, spans_for
from lazyset.physical.reader import access, single_pass
from lazyset.physical.results import materialize_functions, with_present_types
from lazyset.physical.workers import Workers
from lazyset.plan.identity import identity_or_unique
from lazyset.plan.node import Node
from lazyset.plan.optimize import optimize
from lazyset.plan.positions import select
from lazyset.runtime.threads import map_in_threads
from lazyset.store.folder import Folder


def write_shards(plan: Node, sharding: Sharding, files_for: FilesFor, workers: Workers, *, one_each: bool) -> Written:
    """Has the cluster's workers write a plan's rows into a draft, and returns the files."""
    with one_bar():
        # So many equal shards can be cut only from rows that have been counted.
        if not sharding.num_shards and (written := _through_pipeline(plan, files_for)):
            return written
        rows = access.materialize(materialize_functions(plan))
        spans, files = spans_for(rows, sharding, workers, one_each=one_each), files_for(rows.features)
        shards = _run(
            workers,
            files,
            (rows_identity(rows), spans),
            len(spans),
            lambda number, files: files.write(single_pass.tables(optimize(select(rows, spans[number]))), rows.features),
        )
        return Written(shards, files.features)


def _through_pipeline(plan: Node, files_for: FilesFor) -> Written | None:
    """Returns the files that the last pipeline's tasks write, or None if its rows must be stored first."""
    pipeline = Pipeline.ending_at(plan := optimize(plan))
    # Rows that are left to chance must be the same when they are read again.
    if pipeline is None or pipeline.identity is None or pipeline.job().is_finished:
        return None
    features, partitions = with_present_types(plan).features, pipeline.partitions

    def write(number: int, files: ShardFiles) -> list[Shard]:
        rows = access.materialize(partitions.rows_of(number))
        if not access.count(rows):
            return []
        if not identical(rows.features, features):
            raise Abandoned
        return files.write(single_pass.tables(rows), features)

    try:
        files = files_for(features)
    except SchemaError:  # An append may yet take the final types.
        return None
    with suppress(Abandoned):
        if shards := _run(pipeline.workers, files, pipeline.identity, len(partitions), write):
            return Written(shards, files.features)
    return None


def _run(
    workers: Workers, files: ShardFiles, identity: object, count: int, write: Callable[[int, ShardFiles], list[Shard]]
) -> list[Shard]:
    """Returns the files of so many tasks, once they are in the draft."""
    parent, layout = posixpath.dirname(files.folder), replace(files, folder="", fs=None)
    job = Job(workers, "an export", (identity, identity_or_unique(layout)), beneath=Folder(parent, files.fs))
    waiting = replace(files, folder=job.folder.path)
    job.write_label()
    try:
        reports = job.run("shards", count, lambda number: write(number, waiting))
    except Exception as error:
        error.add_note(f"Finished shards wait in {job.folder.path!r} for a rerun of the same export. Else delete it.")
        raise
    shards = [_shard_of(*row) for report in reports for row in report]
    try:
        threads = REQUESTS_AT_ONCE if files.fs else 1
        map_in_threads(lambda shard: _copy(job.folder, shard.written, files.folder), shards, threads)
    except FileNotFoundError as error:
        job.folder.remove()
        error.add_note("Shards of an earlier or a simultaneous run of this export were removed. Run it again.")
        raise
    job.folder.remove()
    return shards


def _shard_of(written: str, nbytes: int, num_rows: int, partition: list[str | None]) -> Shard:
    return Shard(written, nbytes, num_rows, tuple(partition))


def _copy(source: Folder, name: str, folder: str) -> None:
    """Copies a file without reading it, where the file system can. It stays, in case this process is killed now."""
    paths = source.path_of(name), posixpath.join(folder, name)
    if source.fs:
        source.fs.cp_file(*paths)
        return
    with suppress(OSError):
        os.link(*paths)
        return
    shutil.copyfile(*paths)
