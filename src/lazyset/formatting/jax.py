"""The jax format."""

from typing import Any

import numpy as np

from lazyset.extras import require
from lazyset.formatting.arrays import ArrayPresenter


class JaxPresenter(ArrayPresenter):
    name = "jax"

    def __init__(self, device: str | None = None, **options: Any) -> None:
        super().__init__(**options)
        jax = require("jax", "jax")
        self._device = None if device is None else str(device)  # By name, since a device cannot be pickled.
        if self._device and self._device not in (devices := list(map(str, jax.devices()))):
            raise ValueError(f"jax has no device {device!r}. Choose from {devices}.")

    def tensor(self, array: np.ndarray) -> Any:
        jax = require("jax", "jax")
        narrows = array.dtype.itemsize == 8 and array.dtype.kind in "iu" and not jax.config.read("jax_enable_x64")
        if narrows and "dtype" not in self.options and (array != array.astype(np.int32)).any():
            raise OverflowError("jax would cut these integers to 32 bits. Set jax_enable_x64, or use another format.")
        device = next((each for each in jax.devices() if str(each) == self._device), None) if self._device else None
        return jax.numpy.array(array, device=device, **self.options)

    def stack(self, tensors: list[Any]) -> Any:
        jax = require("jax", "jax")
        return jax.numpy.stack(tensors) if isinstance(tensors[0], jax.Array) else tensors
