"""The torch format."""

from typing import Any

import numpy as np
import pyarrow as pa

from lazyset.extras import require
from lazyset.features import Feature
from lazyset.formatting.arrays import ArrayPresenter


class TorchPresenter(ArrayPresenter):
    name = "torch"

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self._torch = require("torch", "torch")

    def __reduce__(self) -> tuple[Any, ...]:
        return _with_options, (self.options,)

    def tensor(self, array: np.ndarray) -> Any:
        return self._torch.tensor(array, **self.options) if self.options else self._torch.from_numpy(array)

    def image(self, pixels: np.ndarray) -> Any:
        """Returns the pixels as a tensor with channels first."""
        return self.tensor(pixels[np.newaxis] if pixels.ndim == 2 else pixels.transpose(2, 0, 1))

    def loose_value(self, value: Any) -> Any:
        if isinstance(value, self._torch.Tensor):
            return self._torch.as_tensor(value, **self.options) if self.options else value
        return super().loose_value(value)

    def stack(self, tensors: list[Any]) -> Any:
        return self._torch.stack(tensors) if isinstance(tensors[0], self._torch.Tensor) else tensors

    def _scalars(self, array: pa.Array, feature: Feature) -> list[Any]:
        if len(array) > 1 and not array.null_count and array.type in _PLAIN_NUMBERS and not self.options:
            # One conversion and views of it are several times faster than a tensor for each.
            return list(self._whole(array, feature).unbind())
        return super()._scalars(array, feature)


_PLAIN_NUMBERS = (pa.int64(), pa.int32(), pa.int16(), pa.int8(), pa.float64(), pa.float32(), pa.bool_())


def _with_options(options: dict[str, Any]) -> TorchPresenter:
    return TorchPresenter(**options)
