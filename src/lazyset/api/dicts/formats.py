"""The format of every split of a `DatasetDict`."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any, Self

from lazyset.api.dicts.base import Names, Splits


class Formats(Splits):
    def set_format(
        self,
        type: str | None = None,
        columns: Names | None = None,
        output_all_columns: bool = False,
        **format_kwargs: Any,
    ) -> None:
        """Calls `Dataset.set_format` on each split, in place."""
        for dataset in self.values():
            dataset.set_format(type, columns, output_all_columns, **format_kwargs)

    def with_format(
        self,
        type: str | None = None,
        columns: Names | None = None,
        output_all_columns: bool = False,
        **format_kwargs: Any,
    ) -> Self:
        """Returns the result of `Dataset.with_format` on each split."""
        return self._each("with_format", type, columns, output_all_columns, **format_kwargs)

    def reset_format(self) -> None:
        """Calls `Dataset.reset_format` on each split, in place."""
        self.set_format()

    @contextmanager
    def formatted_as(
        self,
        type: str | None = None,
        columns: Names | None = None,
        output_all_columns: bool = False,
        **format_kwargs: Any,
    ) -> Iterator[None]:
        """Applies `Dataset.formatted_as` to each split, until the `with` block ends."""
        with ExitStack() as stack:
            for dataset in self.values():
                stack.enter_context(dataset.formatted_as(type, columns, output_all_columns, **format_kwargs))
            yield

    def set_transform(
        self, transform: Callable[..., Any] | None, columns: Names | None = None, output_all_columns: bool = False
    ) -> None:
        """Calls `Dataset.set_transform` on each split, in place."""
        for dataset in self.values():
            dataset.set_transform(transform, columns, output_all_columns)

    def with_transform(
        self, transform: Callable[..., Any] | None, columns: Names | None = None, output_all_columns: bool = False
    ) -> Self:
        """Returns the result of `Dataset.with_transform` on each split."""
        return self._each("with_transform", transform, columns, output_all_columns)
