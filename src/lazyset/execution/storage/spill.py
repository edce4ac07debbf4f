"""Moving blocks from memory into a mapped file."""

import tempfile
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from lazyset.config import cache_folder
from lazyset.execution.storage.blocks import Block


def spill(blocks: Iterable[Block], arrow_type: pa.DataType) -> list[Block]:
    """The same blocks, mapped from a file without a name, which goes when they do, however the process ends."""
    folder, schema, starts = cache_folder("spill"), pa.schema({"values": arrow_type}), []
    try:
        with tempfile.TemporaryFile(dir=folder) as file:
            with pa.ipc.new_stream(file, schema, options=pa.ipc.IpcWriteOptions(allow_64bit=True)) as writer:
                for block in blocks:
                    writer.write_batch(pa.record_batch([block.array], schema))
                    starts.append(block.start)
            file.flush()
            mapping = pa.py_buffer(np.memmap(file, mode="r"))
    except OSError as error:
        error.add_note(f"lazyset was spilling rows to {str(folder)!r}. Free space there, or move LAZYSET_CACHE.")
        raise
    batches = pa.ipc.open_stream(mapping)
    return [
        Block(start, start + len(batch), batch.column(0), 0, True) for start, batch in zip(starts, batches, strict=True)
    ]
