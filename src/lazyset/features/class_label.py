"""Integer labels that have names."""

from collections import Counter
from collections.abc import Iterable
from numbers import Integral
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from lazyset.features.arrays import single_array
from lazyset.features.dtypes import is_text
from lazyset.features.named import Named, described_by

UNLABELLED = -1


@described_by("names", "id")
class ClassLabel(Named):
    """An `int64` column whose values number the classes in `names`. -1 marks an unlabelled row.

    >>> ClassLabel(names=["neg", "pos"]).str2int("pos")
    1
    """

    dtype = "int64"
    pa_type = pa.int64()
    names_file: str | None = None
    id: str | None = None

    def __init__(
        self,
        num_classes: int | None = None,
        names: Iterable[Any] | None = None,
        names_file: str | None = None,
        id: str | None = None,
    ) -> None:
        if names is not None and names_file is not None:
            raise ValueError("Give ClassLabel either names or names_file, not both.")
        if isinstance(names, str):
            raise TypeError(f"names must be a list of class names, not the string {names!r}.")
        if names_file is not None:
            lines = Path(names_file).read_text(encoding="utf-8-sig").split("\n")
            names = [line.strip() for line in lines if line.strip()]
        if names is None:
            if num_classes is None:
                raise ValueError("Give ClassLabel one of num_classes, names and names_file.")
            names = range(num_classes)
        self.names = [str(name) for name in names]
        self.names_file = names_file
        self.id = id
        if num_classes not in (None, len(self.names)):
            raise ValueError(f"num_classes is {num_classes}, but there are {len(self.names)} names.")

    @property
    def names(self) -> list[str]:
        return self._names

    @names.setter
    def names(self, names: list[str]) -> None:
        if repeated := [name for name, count in Counter(names).items() if count > 1]:
            raise ValueError(f"Class names must differ, but {repeated} appear more than once.")
        self._names = names
        self._str2int = {name: number for number, name in enumerate(names)}

    @property
    def num_classes(self) -> int:
        return len(self.names)

    def __repr__(self) -> str:
        return f"ClassLabel(names={self.names})"

    def __call__(self) -> pa.DataType:
        return self.pa_type

    def str2int(self, values: str | Iterable[Any]) -> Any:
        """Returns the number of a class name, or a list of numbers for several names."""
        if isinstance(values, str):
            return self._number_of(values)
        if not isinstance(values, Iterable):
            raise ValueError(f"str2int takes a name or several names, not {values!r}.")
        return [self._number_of(str(value)) for value in values]

    def int2str(self, values: int | Iterable[Any]) -> Any:
        """Returns the name of a class number, or a list of names for several numbers."""
        if isinstance(values, Integral) or getattr(values, "ndim", None) == 0:
            return self._name_of(values)
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise ValueError(f"int2str takes a number or several numbers, not {values!r}.")
        return [self._name_of(value) for value in values]

    def encode_example(self, example_data: int | str) -> int:
        """Returns the number to store for a class given by name or number."""
        if isinstance(example_data, str):
            return self._number_of(example_data)
        if example_data != UNLABELLED:
            self._name_of(example_data)
        return int(example_data)

    def cast_storage(self, storage: pa.Array | pa.ChunkedArray) -> pa.Array:
        """Returns the numbers to store for an Arrow array of class names or numbers."""
        array = single_array(storage)
        if is_text(array.type):
            names = array.cast(pa.large_string()).dictionary_encode()
            return pa.array(self.str2int(names.dictionary.to_pylist()), pa.int64()).take(names.indices)
        numbers = array.cast(pa.int64())
        # Any negative number marks a row to ignore, as -100 does for a loss.
        if self.names:
            self._name_of(max(pc.max(numbers).as_py() or 0, 0))
        return numbers

    def _name_of(self, number: Any) -> str:
        if not 0 <= number < len(self.names) or number != int(number):
            raise ValueError(f"{number} is not a class: the classes are numbered 0 to {len(self.names) - 1}.")
        return self.names[int(number)]

    def _number_of(self, name: str) -> int:
        for spelling in (name, name.strip()):
            if spelling in self._str2int:
                return self._str2int[spelling]
        if name.strip().removeprefix("-").isdecimal() and UNLABELLED <= int(name) < len(self.names):
            return int(name)
        more = " and more" if len(self.names) > 20 else ""
        raise ValueError(f"{name!r} is not a class: the names are {self.names[:20]}{more}.")
