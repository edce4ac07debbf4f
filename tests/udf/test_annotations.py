"""From Python 3.14 on, annotations are not evaluated, so they may name what is imported only for a type checker."""

import sys

from helpers import run_script

PROGRAM = """
import dataclasses, multiprocessing, lazyset
from lazyset.plan.identity import identity_of
from lazyset.runtime.pickling import pickled_job, unpickled_job

@dataclasses.dataclass
class Scale:
    by: Absent = 2

    def of(self, number: Absent) -> Absent:
        return self.by * number

def scaled(row: Absent, *, scale: Absent = Scale()) -> Absent:
    return {"n": scale.of(row["id"])}

def doubled(row: Absent) -> Absent:
    return {"n": 2 * row["id"]}

def local():
    def doubled(row: Absent) -> Absent:
        return {"n": 2 * row["id"]}

    return doubled

def numbers_in(stream):
    assert [row["n"] for row in stream] == list(range(0, 10_000, 2))

if __name__ == "__main__":
    ds = lazyset.Dataset.from_dict({"id": range(5000)})
    for function in (scaled, doubled, local()):
        assert identity_of(function) == identity_of(function)
        assert unpickled_job(pickled_job(function), ())({"id": 2}) == {"n": 4}
        numbers_in(ds.map(function))
        numbers_in(ds.map(function, num_proc=2, load_from_cache_file=False))
        numbers_in(ds.to_iterable_dataset().map(function))
    assert "compiled" in ds.to_iterable_dataset().map(doubled).explain()
    stream = ds.to_iterable_dataset().map(local())
    worker = multiprocessing.get_context("spawn").Process(target=numbers_in, args=[stream])
    worker.start()
    worker.join()
    assert worker.exitcode == 0
"""


def test_an_annotation_may_name_what_does_not_exist(tmp_path):
    run_script(tmp_path, PROGRAM if sys.version_info >= (3, 14) else f"from __future__ import annotations\n{PROGRAM}")
