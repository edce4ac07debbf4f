"""Comparisons and small tools that several test files use."""

import io
import json
import linecache
import os
import subprocess
import sys
import tarfile
import textwrap
import uuid
import zipfile
from collections.abc import Mapping
from itertools import islice

import numpy as np
import pandas as pd
import PIL.Image
import pyarrow as pa
import pyarrow.parquet as pq

import lazyset
from lazyset.io.fs.recent import recent_bytes


def load(kind, files, streaming=False, lib=lazyset, **options):
    return lib.load_dataset(kind, data_files=files, split="train", streaming=streaming, **options)


def column(rows, name="id"):
    return [row[name] for row in rows]


def forget_fetched():
    """Leaves this process with no more of remote files than a new one has."""
    recent_bytes.__init__()


def plain(value):
    """Either library's objects as nested Python values that keep every type."""
    kind = type(value).__name__
    if kind == "Dataset":
        rows = value.with_format(None)
        return {"features": value.features.to_dict(), "names": value.column_names, "rows": plain(list(rows))}
    if kind in ("IterableDataset", "Column", "IterableColumn"):
        return plain(list(value))
    if kind == "Features":
        return value.to_dict()
    if isinstance(value, pa.Table):
        return ["table", str(value.schema.remove_metadata()), plain(value.to_pylist())]
    if isinstance(value, pa.ChunkedArray):
        return ["chunked", str(value.type), plain(value.to_pylist())]
    if isinstance(value, pd.DataFrame):
        return ["frame", {name: plain(series) for name, series in value.items()}]
    if isinstance(value, pd.Series):
        return ["series", str(value.dtype), plain(value.tolist())]
    if isinstance(value, np.ndarray | np.generic) or kind == "Tensor":
        return [kind, str(value.dtype), tuple(value.shape), plain(value.tolist())]
    if isinstance(value, Mapping):
        return {key: plain(member) for key, member in value.items()}
    if isinstance(value, list | tuple):
        return [plain(member) for member in value]
    return f"{kind}:{value!r}"


def assert_identical(found, expected):
    """Equality in which NaN equals NaN, but 1, 1.0 and True all differ."""
    assert plain(found) == plain(expected)


def read_in_legs(build, leg):
    """A stream's rows, with a new stream resumed from saved JSON after every `leg` of them."""
    rows, state = [], None
    while True:
        stream = build()
        if state:
            stream.load_state_dict(json.loads(state))
        part = list(islice(stream, leg))
        rows += part
        state = json.dumps(stream.state_dict())
        if len(part) < leg:
            return rows


def call_log(path):
    """A function that notes numbers on a bare descriptor, which no frozen copy hides, and one that reads them."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    return lambda number: os.write(descriptor, b"%d\n" % number), lambda: list(map(int, path.read_text().split()))


def run_script(folder, source, *arguments, check=True):
    script = folder / "script.py"
    script.write_text(textwrap.dedent(source))
    done = subprocess.run([sys.executable, script, *arguments], capture_output=True, text=True, timeout=240, cwd=folder)
    assert not check or done.returncode == 0, done.stderr
    return done


def parquet_bytes(columns, **options):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer, **options)
    return buffer.getvalue()


def tar_bytes(members, format=tarfile.PAX_FORMAT):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=format) as archive:
        for name, body in members.items() if isinstance(members, dict) else members:
            info = tarfile.TarInfo(name)
            info.size, info.mtime = len(body), 1.5
            archive.addfile(info, io.BytesIO(body))
    return buffer.getvalue()


def zip_bytes(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, body in members.items():
            archive.writestr(name, body)
    return buffer.getvalue()


def png_bytes(width=2, colour=(9, 9, 9)):
    buffer = io.BytesIO()
    PIL.Image.new("RGB", (width, 3), colour).save(buffer, "PNG")
    return buffer.getvalue()


def define(source, **names):
    """Run text as a script would be, with its source where Python looks for it, and return its globals."""
    source = textwrap.dedent(source)
    filename = f"<script {uuid.uuid4().hex}>"
    linecache.cache[filename] = len(source), None, source.splitlines(keepends=True), filename
    exec(compile(source, filename, "exec"), scope := {"__name__": "__main__", **names})
    return scope


def verdict(view):
    """What `explain` says of the last step's function, apart from whether it is compiled."""
    runner = view.explain().splitlines()[0].partition("  [")[2].partition(", ")[2].removesuffix("]")
    return "proved" if runner.startswith("proved") else runner


def small_tokenizer(**model_options):
    from tokenizers import Tokenizer, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    vocabulary = {token: number for number, token in enumerate(["?", *"row0123456789", "ro", "row"])}
    backend = Tokenizer(models.BPE(vocabulary, [("r", "o"), ("ro", "w")], unk_token="?", **model_options))
    backend.pre_tokenizer = pre_tokenizers.Whitespace()
    template = "{% for message in messages %}A random {{ message.role }}: {{ message.content }}{% endfor %}"
    return PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="?", eos_token="?", chat_template=template)
