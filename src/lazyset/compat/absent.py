"""What `datasets` has and lazyset does not. Each says what to use instead."""

from collections.abc import Callable
from typing import Any, NoReturn

_SCRIPTS = "Loading scripts do not run here. Use Dataset.from_generator, or register a Reader with register_format."
_SPLITS = "Write splits as strings, such as 'train[:10%]+test'."
_DOMAIN = "Keep such files as Value('binary') or as paths, and decode them in with_transform."
_ALTERNATIVES = {
    **dict.fromkeys(
        ["ArrowBasedBuilder", "BuilderConfig", "DatasetBuilder", "GeneratorBasedBuilder", "SplitGenerator"], _SCRIPTS
    ),
    **dict.fromkeys(["DownloadManager", "StreamingDownloadManager"], "Give URLs to load_dataset, or use fsspec."),
    **dict.fromkeys(["SplitBase", "SubSplitInfo", "NamedSplitAll", "percent"], _SPLITS),
    **dict.fromkeys(["BioSequence", "BioStructure", "Mesh", "Nifti"], _DOMAIN),
    "experimental": "Warn with warnings.warn instead.",
}


def absent_name(name: str) -> type:
    """Returns a class that raises when it is used. An error at the import would lose its message."""
    if name not in _ALTERNATIVES:
        raise AttributeError(f"module 'lazyset' has no attribute {name!r}")
    refuse = _refusing(name, _ALTERNATIVES[name])
    return type(name, (), {"__new__": refuse, "__init_subclass__": classmethod(refuse), "__class_getitem__": refuse})


def _refusing(name: str, alternative: str) -> Callable[..., NoReturn]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError(f"lazyset has no {name}. {alternative}")

    refuse.__doc__ = f"Not in lazyset. {alternative}"
    return refuse


class AbsentMethods:
    from_spark = staticmethod(_refusing("from_spark", "Write the DataFrame as Parquet, and use load_dataset."))
    to_tf_dataset = _refusing("to_tf_dataset", "Use to_hf().to_tf_dataset(), or feed with_format('numpy').iter().")
    add_elasticsearch_index = _refusing(
        "add_elasticsearch_index", "Use add_faiss_index or sql(), or call to_hf() first."
    )
    load_elasticsearch_index = _refusing("load_elasticsearch_index", "Use load_faiss_index, or call to_hf() first.")
