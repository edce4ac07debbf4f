"""Numbers that the numpy format could change."""

import numpy as np
import pytest

from lazyset import Dataset
from lazyset.errors import DataWarning


@pytest.mark.parametrize("values", [[2**53 + 1, None], [[-(2**53) - 1, None]]])
def test_rounding_integers_beside_a_null_is_reported(values):
    with pytest.warns(DataWarning, match="are rounded"):
        Dataset.from_dict({"a": values}).with_format("numpy")[:]


def test_a_streams_map_passes_scalars_on():
    stream = Dataset.from_dict({"a": [1]}).to_iterable_dataset().with_format("numpy")
    assert type(next(iter(stream.map(lambda row: row)))["a"]) is np.int64
