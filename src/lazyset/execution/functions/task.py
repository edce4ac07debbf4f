"""A function, applied to any chunk of a dataset's rows."""

import time
import warnings
from contextvars import Context, copy_context
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from lazyset.errors import DeferredFunctionWarning
from lazyset.execution.access import access
from lazyset.execution.functions.filtering import filter_chunk
from lazyset.execution.functions.inputs import Inputs
from lazyset.execution.functions.mapping import map_chunk
from lazyset.execution.functions.snapshot import Snapshot
from lazyset.execution.functions.watch import under_same_watch, unwatched
from lazyset.plan.nodes import Node
from lazyset.plan.steps import Call, Outputs, Presenter


@dataclass
class Task:
    child: Node
    call: Call
    outputs: Outputs | None
    """None for a filter."""
    frozen_as: str | None = None
    """The digest of a frozen function, until it is seen to change."""
    context: Context | None = None
    """That of the call, where `decimal` and `np.errstate` keep their settings."""
    chunks_run: int = 0

    def __call__(self, span: range, rank: int | None, seconds: float) -> tuple[range, Any]:
        """The rows done, which are fewer than those of `span` if they take over `seconds`, and their result."""
        run = partial(self._run, span, rank, seconds)
        return run() if self.context is None else self.context.copy().run(under_same_watch(run))

    def _run(self, span: range, rank: int | None, seconds: float) -> tuple[range, Any]:
        child = self.child
        with unwatched():
            access.fetch(child, (), span)  # Functions beneath run first, since they may widen the types.
            last = self.frozen_as is not None and access.reach(child, span.stop + 1) == span.stop
        inputs = Inputs(self.call, child.features, lambda name: access.fetch(child, [name], span).column(0), span)
        inputs.deadline = time.monotonic() + seconds
        result = filter_chunk(inputs, rank) if self.outputs is None else map_chunk(inputs, self.outputs, rank)
        self.chunks_run += 1
        if self.frozen_as is not None and (last or self.chunks_run.bit_count() == 1):
            self._warn_if_changed()
        return inputs.span, result

    def freeze(self, snapshot: Snapshot) -> bool:
        """Go on with a copy of the function, if one can be made."""
        if (copied := snapshot.thaw()) is None:
            return False
        self.call = replace(self.call, function=copied[0], kwargs=dict(copied[1]))
        self.frozen_as, self.context = state_of(self.call), copy_context()
        return True

    def _warn_if_changed(self) -> None:
        if state_of(self.call) != self.frozen_as:
            self.frozen_as = None
            warnings.warn(
                f"{self.call.name}, given to {self.call.verb} at {self.call.site}, changed what it captures after its "
                "first batch. By then it was running as a frozen copy, so your own objects did not change. "
                "Pass lazy=False.",
                DeferredFunctionWarning,
                stacklevel=2,
            )


def snapshot_of(call: Call, *, with_tokenizers: bool = True) -> Snapshot:
    used = call.function, tuple(call.kwargs.items()), _presenting(call.presenter)
    return Snapshot(used, with_tokenizers=with_tokenizers)


def state_of(call: Call) -> str:
    """A digest that changes when the function changes what it captures. A tokenizer's own settings do not count."""
    return snapshot_of(call, with_tokenizers=False).digest


def _presenting(presenter: Presenter) -> object:
    """What decides, besides the format's name, which values the function is given."""
    return getattr(presenter, "transform", None), repr(getattr(presenter, "options", None))
