"""Every public name has a docstring, and the examples in docstrings run."""

import doctest
import importlib
import inspect
from pathlib import Path

import polars as pl
import pytest

import lazyset
from lazyset.api.dataset.relating import GroupBy
from lazyset.api.table_view import TableView
from lazyset.distributed import split_dataset_by_node
from lazyset.loading.builder import DatasetBuilder

PUBLIC = {name: getattr(lazyset, name) for name in lazyset.__all__} | {"split_dataset_by_node": split_dataset_by_node}
CLASSES = [
    *(
        own
        for own in PUBLIC.values()
        if isinstance(own, type) and own.__module__.startswith(("lazyset.api.", "lazyset.metadata."))
    ),
    DatasetBuilder,
    GroupBy,
    TableView,
]
UNDOCUMENTED = set(
    "Array2D Array3D Array4D Array5D Column.features Dataset.column_names Dataset.format Dataset.num_columns "
    "Dataset.reset_format Dataset.shape are_progress_bars_disabled disable_progress_bar disable_progress_bars "
    "enable_caching enable_progress_bar enable_progress_bars is_caching_enabled is_progress_bar_enabled".split()
)


def public_members(cls):
    """Those that lazyset defines, and not `dict` or `str`."""
    ours = (base for base in cls.__mro__ if base.__module__.startswith("lazyset."))
    names = {name for base in ours for name, member in vars(base).items() if hasattr(member, "__get__")}
    return {f"{cls.__name__}.{name}": getattr(cls, name) for name in names if not name.startswith("_")}


def test_every_public_name_has_a_docstring():
    named = {name: own for name, own in PUBLIC.items() if inspect.isfunction(own) or isinstance(own, type)}
    for cls in CLASSES:
        named |= {cls.__name__: cls} | public_members(cls)
    assert {name for name, own in named.items() if not own.__doc__} - UNDOCUMENTED == set()


def find_examples():
    package = Path(lazyset.__file__).parent
    paths = (path for path in sorted(package.rglob("*.py")) if ">>> " in path.read_text(encoding="utf-8"))
    names = (".".join(path.relative_to(package.parent).with_suffix("").parts) for path in paths)
    modules = (importlib.import_module(name.removesuffix(".__init__")) for name in names)
    return {test.name: test for module in modules for test in doctest.DocTestFinder().find(module) if test.examples}


EXAMPLES = find_examples()


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_gives_what_it_shows(name, hub, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    test = EXAMPLES[name]
    test.globs |= PUBLIC | {"pl": pl}
    # The docstrings of these classes begin by making `ds`, `stream` and `splits`, which the other examples use.
    for cls in (lazyset.Dataset, lazyset.IterableDataset, lazyset.DatasetDict):
        exec(doctest.DocTestParser().get_examples(cls.__doc__)[0].source, test.globs)
    report = []
    assert not doctest.DocTestRunner(verbose=False).run(test, out=report.append).failed, "".join(report)
