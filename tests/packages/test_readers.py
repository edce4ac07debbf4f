"""The readers of timm and datatrove under `install()`."""

import sys
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from itertools import product
from pathlib import Path

import datasets
import pytest
import torch
from datatrove.executor.local import LocalPipelineExecutor
from datatrove.pipeline.readers import HuggingFaceDatasetReader
from datatrove.pipeline.writers import ParquetWriter
from helpers import png_bytes
from pyarrow import parquet as pq

import lazyset


@pytest.fixture(scope="module")
def create_reader():
    # These packages import torchvision, which has no build for this torch, and which the readers do not use.
    for name in ("timm", "timm.data", "timm.utils"):
        sys.modules[name] = module_from_spec(find_spec(name))
    return import_module("timm.data.readers").create_reader


@pytest.fixture
def pictures(write, tmp_path):
    """Twelve for training, each known by its width."""
    for width in range(1, 17):
        split = "train" if width <= 12 else "validation"
        write(f"pictures/{split}/{('cat', 'dog')[width % 2]}/{width:02}.png", png_bytes(width))
    return tmp_path / "pictures"


def test_timm_reads_by_index(unchanged, create_reader, pictures):
    def program(folder):
        reader = create_reader(f"hfds/{pictures}", str(folder), split="train")
        rows = []
        for number in range(len(reader)):
            file, label = reader[number]
            with file:
                rows.append([file.read(), label, Path(reader.filename(number)).name])
        return [rows, reader.class_to_idx, list(reader.iter_targets()), reader.split_info.num_examples], reader.dataset

    assert unchanged(program)[1] == {"cat": 0, "dog": 1}


class Widths(torch.utils.data.IterableDataset):
    def __init__(self, reader):
        self.reader = reader

    def __iter__(self):
        return ([image.width, label] for image, label in self.reader)


# timm refuses to train with several workers on a streamed folder, since `datasets` gives it one shard.
@pytest.mark.parametrize(
    ("download", "is_training", "workers"),
    [case for case in product([False, True], [False, True], [0, 2]) if case != (False, True, 2)],
)
def test_timm_streams(unchanged, create_reader, pictures, download, is_training, workers):
    def program(folder):
        options = {"download": download, "is_training": is_training, "num_samples": None if download else 12}
        reader = create_reader(f"hfids/{pictures}", str(folder), split="train", **options)
        reader.set_loader_cfg(workers)
        rows = list(torch.utils.data.DataLoader(Widths(reader), None, num_workers=workers))
        next(iter(reader))
        classes = reader.class_to_idx if download else None  # `datasets` knows them only once it has prepared.
        # Each library has its own way to shuffle a stream, and to divide it among workers.
        return [sorted(rows) if is_training or workers else rows, classes, len(reader)], reader.ds

    assert sorted(unchanged(program)[0]) == [[width, width % 2] for width in range(1, 13)]


@pytest.fixture(params=[1, 3], ids=["one shard", "three shards"])
def documents(request, parquet, monkeypatch):
    monkeypatch.setattr(datasets.config, "SLEEP_TIME_ON_THREADS_SHUTDOWN", 0)  # Or it idles after each shuffled pass.
    size = 30 // request.param
    ids = [range(start, start + size) for start in range(0, 30, size)]
    columns = [{"id": list(map(str, own)), "text": [f"text {n}" for n in own], "score": own} for own in ids]
    return {"data_files": [parquet(own, f"{n}.parquet") for n, own in enumerate(columns)], "split": "train"}


@pytest.mark.parametrize("shuffled", [False, True], ids=["in order", "shuffled"])
@pytest.mark.parametrize("tasks", [2, 5])
def test_datatrove_gives_each_document_to_one_task(unchanged, documents, streaming, tasks, shuffled):
    def program(folder):
        reader = HuggingFaceDatasetReader("parquet", documents, streaming, batch_size=4, shuffle_files=shuffled)
        shares = [[[doc.id, doc.text, doc.metadata] for doc in reader.run(None, rank, tasks)] for rank in range(tasks)]
        assert sorted(int(doc[0]) for share in shares for doc in share) == list(range(30))
        answer = sorted(doc for share in shares for doc in share) if streaming and shuffled else shares
        return answer, datasets.load_dataset("parquet", **documents)

    unchanged(program)


@pytest.mark.parametrize("documents", [3], indirect=True)
def test_datatroves_own_workers_are_switched(hf, documents, tmp_path):
    def note_library(docs, rank, world_size):
        import datasets

        for doc in docs:
            doc.metadata["library"] = type(datasets.Dataset.from_dict({})).__module__.partition(".")[0]
            yield doc

    steps = [HuggingFaceDatasetReader("parquet", documents, True), note_library, ParquetWriter(str(tmp_path / "out"))]
    lazyset.install()
    try:
        LocalPipelineExecutor(steps, tasks=5, workers=2, logging_dir=str(tmp_path / "logs")).run()
    finally:
        lazyset.uninstall()
    rows = pq.read_table(tmp_path / "out").to_pylist()
    assert [(row["id"], row["metadata"]["library"]) for row in rows] == [(str(n), "lazyset") for n in range(30)]
