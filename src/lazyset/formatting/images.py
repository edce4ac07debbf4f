"""Decoding a batch of images. Pillow lets go of the interpreter as it decodes, so large ones gain from threads."""

import multiprocessing
from collections.abc import Callable
from typing import Any

import pyarrow as pa

from lazyset.features import Image
from lazyset.runtime.threads import submit, thread_count

_LEAST_BYTES_FOR_THREADS = 4 << 10


def decode_images(column: pa.Array | pa.ChunkedArray, feature: Image, then: Callable[[Any], Any]) -> list[Any]:
    """Returns `then(image)` for each image. It is applied at once, so a batch never holds its images in two forms."""
    stored = column.to_pylist()

    def decode(values: list[Any]) -> list[Any]:
        return [value and then(feature.decode_example(value)) for value in values]

    embedded = sum(len(value["bytes"] or b"") for value in stored if value)
    is_worker = multiprocessing.parent_process() is not None  # The other workers want the other cores.
    if len(stored) < 2 or is_worker or embedded < _LEAST_BYTES_FOR_THREADS * len(stored):
        return decode(stored)
    size = -(-len(stored) // thread_count())
    others = [submit(decode, stored[start : start + size]) for start in range(size, len(stored), size)]
    return decode(stored[:size]) + [image for task in others for image in task.result()]
