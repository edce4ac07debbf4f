import os

import pytest
from helpers import assert_identical

import lazyset

# With those of the parent folder, these turn off every download and every count of uses.
os.environ.update(
    HF_DATASETS_OFFLINE="1",
    HF_EVALUATE_OFFLINE="1",
    HF_UPDATE_DOWNLOAD_COUNTS="0",
    OMP_NUM_THREADS="1",
    TOKENIZERS_PARALLELISM="false",
)


@pytest.fixture
def unchanged(hf, tmp_path, recwarn):
    """Run a program on plain `datasets` and under `install()`, check that the answers agree, and return ours.

    It is given a folder of its own, and returns its answer and one of the datasets that it used.
    """

    def run_in(name, program):
        (folder := tmp_path / name).mkdir()
        answer, rows = program(folder)
        assert type(rows).__module__.partition(".")[0] == name
        return answer

    def run(program):
        expected = run_in("datasets", program)
        lazyset.install()
        try:
            found = run_in("lazyset", program)
        finally:
            lazyset.uninstall()
        assert not [each.message for each in recwarn if each.category is lazyset.errors.FallbackWarning]
        assert_identical(found, expected)
        return found

    return run
