"""Near-duplicates and contamination, partition by partition. They find the same rows as on one machine."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import pyarrow as pa

from lazyset.algorithms.minhash import MinHash, groups
from lazyset.algorithms.minhash.signatures import Signatures
from lazyset.algorithms.overlap import OVERLAP_FEATURES, Benchmark, columns_of_overlaps
from lazyset.features.arrays import Integers, from_numbers, single_array
from lazyset.features.fields import Field
from lazyset.io.in_memory import columns_plan
from lazyset.physical.cluster.exchange import Exchange, bytes_of, exchange, table_from
from lazyset.physical.cluster.job import Job, one_bar
from lazyset.physical.cluster.partitions import Partitions, numbers_of, table_of_numbers
from lazyset.physical.cluster.sources import selected_rows, write_rows, write_selection, written_rows
from lazyset.physical.identities import rows_identity
from lazyset.physical.reader import access, single_pass
from lazyset.physical.workers import Workers
from lazyset.plan.node import Node
from lazyset.store.folder import Folder


@dataclass(frozen=True)
class Texts:
    """The text of a column or a field."""

    parts: Partitions
    field: Field

    @classmethod
    def of(cls, plan: Node, field: Field) -> "Texts":
        return cls(Partitions.of(access.materialize(plan)), field)

    @property
    def identity(self) -> object:
        return rows_identity(self.parts.plan), self.field.name

    def batches(self, number: int) -> Iterator[pa.ChunkedArray]:
        tables = single_pass.tables(self.parts.part(number, [self.field.column]))
        return (self.field.texts(table.column(0)) for table in tables)


def overlaps(workers: Workers, texts: Texts, benchmark: Benchmark) -> Node:
    """Returns the rows of `contamination`. Every worker gets the benchmark's hashes."""

    def found(number: int) -> Node:
        own = benchmark.overlaps(texts.batches(number), texts.parts.rows(number).start)
        return columns_plan(columns_of_overlaps(own), OVERLAP_FEATURES, use_json=False)

    with one_bar():
        job = Job(workers, "contamination", ("overlaps", texts.identity, benchmark.identity))
        nothing = columns_plan(columns_of_overlaps([]), OVERLAP_FEATURES, use_json=False)
        return written_rows(job, lambda job: write_rows(job, len(texts.parts), found), nothing)


def without_overlaps(workers: Workers, texts: Texts, benchmark: Benchmark, *, inverted: bool = False) -> Node:
    """Returns the rows that `drop_contaminated` keeps, or if `inverted` the others."""

    def kept(number: int) -> Integers:
        found = [overlap.row for overlap in benchmark.overlaps(texts.batches(number), texts.parts.rows(number).start)]
        return _chosen(texts.parts.rows(number), np.array(found, np.int64), inverted=inverted)

    with one_bar():
        job = Job(workers, "drop_contaminated", ("uncontaminated", texts.identity, benchmark.identity, inverted))
        return selected_rows(job, lambda job: write_selection(job, texts.parts, kept), texts.parts.plan)


def without_near_duplicates(workers: Workers, sides: list[Texts], minhash: MinHash, *, inverted: bool = False) -> Node:
    """Returns the last side's rows that are the first of their group in all sides, or if `inverted` its others."""
    with one_bar():
        identity = "near-duplicates", [side.identity for side in sides], repr(minhash), inverted
        job = Job(workers, "drop_near_duplicates", identity)
        corpus = _Corpus(job.folder, sides, minhash)
        return selected_rows(job, partial(_first_rows, corpus=corpus, inverted=inverted), sides[-1].parts.plan)


@dataclass(frozen=True)
class _Corpus:
    """The partitions of all sides in turn. A row's id is its partition's number times `stride`, plus its place."""

    folder: Folder
    sides: list[Texts]
    minhash: MinHash

    def __len__(self) -> int:
        return sum(len(side.parts) for side in self.sides)

    @property
    def stride(self) -> int:
        return max(side.parts.size for side in self.sides)

    def sign(self, number: int) -> tuple[Integers, Signatures]:
        """Returns the ids and signatures of a partition's texts that are not null, and stores them."""
        first_id = number * self.stride
        for side in self.sides:
            if number < len(side.parts):
                break
            number -= len(side.parts)
        texts = pa.chunked_array([chunk for each in side.batches(number) for chunk in each.chunks], pa.large_string())
        ids, signatures = first_id + np.flatnonzero(texts.is_valid().to_numpy()), self.minhash.sign(texts.drop_null())
        self.folder.write(f"signatures-{first_id // self.stride}", bytes_of(_with_signatures(signatures, row=ids)))
        return ids, signatures

    def signed(self, number: int) -> tuple[Integers, Signatures]:
        table = table_from(self.folder.read(f"signatures-{number}"))
        return numbers_of(table, "row"), self.signatures_in(table)

    def signatures_in(self, table: pa.Table) -> Signatures:
        return single_array(table["signature"]).flatten().to_numpy().reshape(-1, self.minhash.width)

    def send(self, job: Job, stage: str, to: str, table_of: Callable[[int], pa.Table]) -> Exchange:
        """Returns buckets in which each task's rows have gone to the partition of the id in their column `to`."""
        stride = self.stride

        def addressed(number: int) -> tuple[pa.Table, Integers]:
            return (table := table_of(number)), numbers_of(table, to) // stride

        return exchange(job, stage, len(self), len(self), addressed)


def _first_rows(job: Job, corpus: _Corpus, inverted: bool) -> list[Any]:
    copies = _copies(job, corpus)
    links = _linked_to_firsts(job, corpus, _similar_pairs(job, corpus, copies))
    parts = corpus.sides[-1].parts

    def kept(number: int) -> Integers:
        place, rows = len(corpus) - len(parts) + number, parts.rows(number)
        own, other = _ends(links.receive(place))
        dropped = np.append(numbers_of(copies.receive(place), "row"), own[other < own])
        return _chosen(rows, dropped - place * corpus.stride + rows.start, inverted=inverted)

    return write_selection(job, parts, kept)


def _copies(job: Job, corpus: _Corpus) -> Exchange:
    """Returns for each partition its rows whose signature an earlier row has. They would crowd the bands' buckets."""

    def by_signature(number: int) -> tuple[pa.Table, Integers]:
        ids, signatures = corpus.sign(number)
        keys = groups.band_keys(signatures)
        return table_of_numbers(row=ids, key=keys), (keys % np.uint64(len(corpus))).astype(np.int64)

    def later_rows(number: int) -> pa.Table:
        table = alike.receive(number)
        firsts = np.unique(numbers_of(table, "key"), return_index=True)[1]
        return table_of_numbers(row=np.delete(numbers_of(table, "row"), firsts))

    alike = exchange(job, "signing", len(corpus), len(corpus), by_signature)
    return corpus.send(job, "copies", "row", later_rows)


def _similar_pairs(job: Job, corpus: _Corpus, copies: Exchange) -> Callable[[int], tuple[Integers, Integers]]:
    """Returns a function that gives a task its share of the pairs of similar rows."""
    threshold, width = corpus.minhash.threshold, corpus.minhash.width

    def by_band(number: int) -> tuple[pa.Table, Integers]:
        ids, signatures = corpus.signed(number)
        is_first = ~np.isin(ids, numbers_of(copies.receive(number), "row"))
        bands, ids, signatures = groups.bands(threshold, width), ids[is_first], signatures[is_first]
        each_band = [groups.band_keys(signatures[:, band]) + np.uint64(place) for place, band in enumerate(bands)]
        keys = np.concatenate([np.empty(0, np.uint64), *each_band])
        return table_of_numbers(row=np.tile(ids, len(bands)), key=keys), (keys % np.uint64(len(corpus))).astype(
            np.int64
        )

    def candidates(number: int) -> pa.Table:
        table = buckets.receive(number)
        order = np.argsort(keys := table["key"].to_numpy(), kind="stable")  # The rows of a key have come in order.
        pairs = [(np.empty(0, np.int64),) * 2, *groups.neighbours(keys[order], numbers_of(table, "row")[order])]
        return _pairs(*map(np.concatenate, zip(*pairs, strict=True)))

    def with_own_signature(number: int) -> pa.Table:
        (ids, signatures), (own, other) = corpus.signed(number), _ends(_pairs(*_ends(proposed.receive(number))))
        return _with_signatures(signatures[np.searchsorted(ids, own)], own=other, other=own)

    def similar(number: int) -> tuple[Integers, Integers]:
        (ids, signatures), table = corpus.signed(number), offered.receive(number)
        own, other = _ends(table)
        agreeing = (signatures[np.searchsorted(ids, own)] == corpus.signatures_in(table)).sum(1)
        return own[is_similar := agreeing >= groups.values_needed(threshold, width)], other[is_similar]

    buckets = exchange(job, "bands", len(corpus), len(corpus), by_band)
    proposed = corpus.send(job, "candidates", "own", candidates)
    offered = corpus.send(job, "offered", "own", with_own_signature)
    return similar


def _linked_to_firsts(job: Job, corpus: _Corpus, pairs_of: Callable[[int], tuple[Integers, Integers]]) -> Exchange:
    """Returns for each partition its rows' links, once every row is linked to the first of its group and no other.

    In each round, a task replaces the links that it has with links to the first row that they connect. Chains about
    halve in a round, and no task sees more than the links of its own rows.
    """
    for round_number in count():
        links = corpus.send(job, f"links {round_number}", "own", partial(_contracted, pairs_of))
        pairs_of = partial(_received_pairs, links)
        if all(job.run(f"settled {round_number}", len(corpus), partial(_is_settled, pairs_of))):
            break
    return links


def _contracted(pairs_of: Callable[[int], tuple[Integers, Integers]], number: int) -> pa.Table:
    ids, places = np.unique(np.concatenate(pairs_of(number)), return_inverse=True)
    forest = groups.Forest(len(ids))
    forest.join(*np.split(places, 2))
    firsts = ids[forest.roots(np.arange(len(ids)))]
    ids, firsts = ids[ids != firsts], firsts[ids != firsts]
    return table_of_numbers(own=np.append(ids, firsts), other=np.append(firsts, ids))


def _received_pairs(links: Exchange, number: int) -> tuple[Integers, Integers]:
    return _ends(_pairs(*_ends(links.receive(number))))


def _is_settled(pairs_of: Callable[[int], tuple[Integers, Integers]], number: int) -> bool:
    """Tells whether each of a partition's rows that has a link to an earlier row has no other link."""
    own, other = pairs_of(number)
    return int(np.isin(own, own[other < own]).sum()) == len(np.unique(own[other < own]))


def _pairs(own: Integers, other: Integers) -> pa.Table:
    """Returns each pair once."""
    return table_of_numbers(own=own, other=other).group_by(["own", "other"], use_threads=False).aggregate([])


def _ends(table: pa.Table) -> tuple[Integers, Integers]:
    return numbers_of(table, "own"), numbers_of(table, "other")


def _with_signatures(signatures: Signatures, **columns: Integers) -> pa.Table:
    lists = pa.FixedSizeListArray.from_arrays(from_numbers(signatures.ravel()), signatures.shape[1])
    return table_of_numbers(**columns).append_column("signature", lists)


def _chosen(rows: range, dropped: Integers, *, inverted: bool) -> Integers:
    return np.unique(dropped) if inverted else np.setdiff1d(np.arange(rows.start, rows.stop), dropped)
