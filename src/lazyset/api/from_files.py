"""What `from_csv`, `from_json`, `from_parquet` and `from_text` do, on whichever class they are called."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any


def from_files(format: str, paths: Any, split: Any, options: Mapping[str, Any], **named: Any) -> Any:
    """Paths are one split, named `split`. A dict of them gives a dict of splits, unless `split` chooses one."""
    if not isinstance(paths, Mapping):
        split = str(split or "train")
        paths = {split: paths}
    # The only call to a higher layer: these methods are shorthand for `load_dataset`, which builds their classes.
    return import_module("lazyset.load").load_dataset(format, data_files=paths, split=split, **options, **named)
