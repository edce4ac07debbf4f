"""Deciding what a function is, and from that which earlier results its run may take."""

from contextlib import suppress
from dataclasses import dataclass, replace

from lazyset.physical.functions import notices
from lazyset.physical.functions.declared_run import DeclaredRun
from lazyset.physical.functions.opaque_run import OpaqueRun
from lazyset.physical.functions.proved_run import ProvedRun
from lazyset.physical.functions.run import Run
from lazyset.physical.functions.task import Task
from lazyset.physical.identities import has_identity_at_hand, reads_part_of_a_query, rows_identity
from lazyset.physical.workers import Workers
from lazyset.plan.identity import Hasher, NoIdentity, identity_of, unique_identity
from lazyset.plan.node import Node
from lazyset.plan.nodes import is_from_files
from lazyset.plan.steps import Call, Outputs
from lazyset.store import results
from lazyset.store.results import Results
from lazyset.udf.identity import Examined, examine, manner_identity, own_code_identity
from lazyset.udf.instances import init_kwargs_in
from lazyset.udf.proof import LibrarySettings, Obstacle, Proof, prove

_CODE = "code"
"""The file in which an entry that the user named keeps the identity of the code that last used it."""


@dataclass(frozen=True)
class Caching:
    """What the user has said about a step's results."""

    write: bool
    read: bool
    declared: bool | str = False
    """True or a name, if a row's result depends only on what the function is given."""
    fingerprint: str | None = None
    file: str | None = None


class Function:
    """A function as it is at the call: its proof if it has one, and its identity if it has one."""

    def __init__(self, child: Node, call: Call, outputs: Outputs | None, caching: Caching, workers: Workers) -> None:
        self._child, self._caching, self._workers = child, caching, workers
        self.proof: Proof | None = None
        self.settings: LibrarySettings | None = None
        self.packages: set[str] = set()
        """The libraries that it was found to use."""
        try:
            self.proof = prove(call, child.features, outputs)
            self.settings = LibrarySettings(pillow="PIL" in self.proof.packages)
        except Obstacle as obstacle:
            call = replace(call, obstacle=str(obstacle))
        self.call = call
        self._examined: Examined | None = None
        self._lacking = ""
        function_identity = self._own_identity() if caching.write or caching.file or workers or self.proof else None
        self.identity: str | None = None
        """The identity of the function and of the way that it is called."""
        if function_identity or caching.fingerprint:
            self.identity = identity_of(
                results.VERSION, function_identity, caching.fingerprint, manner_identity(call, outputs)
            )

    def step_identity(self) -> str:
        """Returns its identity as a step of a plan. The rank that a row is given depends on the number of workers."""
        return identity_of(self.identity, self._ranks)

    def new_run(self, task: Task) -> Run:
        caching, call = self._caching, task.call
        if not (caching.write and self.identity):
            why = f"it uses {self._lacking}, which has no identity. {notices.PASS_A_NAME}" if caching.write else ""
            return Run(task, Results(self._workers.folder("jobs", unique_identity())), why)
        entry = Results(self._workers.folder("results", self.identity), f"{call.verb} {call.name} at {call.site}")
        if caching.declared:
            if isinstance(caching.declared, str):
                self._check_name(entry)
            return DeclaredRun(task, entry, reuse=caching.read)
        child, ranks = self._child, self._ranks

        def input_identity() -> str:
            return unique_identity() if reads_part_of_a_query(child) else identity_of(rows_identity(child), ranks)

        def input_identity_if_cheap() -> str | None:
            return input_identity() if is_from_files(child) and has_identity_at_hand(child) else None

        if self.proof:
            return ProvedRun(task, entry, input_identity_if_cheap, reuse=caching.read)
        keep_whole = is_from_files(child) or caching.fingerprint is not None
        return OpaqueRun(task, entry, input_identity, self._examined, reuse=caching.read, keep_whole=keep_whole)

    @property
    def _ranks(self) -> int | None:
        return self._workers.num_proc if self.call.with_rank else None

    def _own_identity(self) -> str | None:
        name, hasher = self._caching.declared, Hasher()
        self.packages = hasher.packages
        if isinstance(name, str):
            if self._workers:  # Only to learn whether they may be forked.
                with suppress(NoIdentity):
                    examine(self.call, hasher)
            return self._named_identity(name)
        try:
            if self.proof and self.settings:
                return self.proof.identity(self.settings)
            self._examined = examine(self.call, hasher)
        except NoIdentity as lacking:
            self._lacking = str(lacking)
            if name and not self._caching.fingerprint:
                raise ValueError(
                    f"cache=True cannot tell when {self.call.name} has changed, because it uses {lacking}. Give its "
                    'results a name instead, as in cache="labels-v1", and change the name when they should change.'
                ) from None
        return self._examined and self._examined.identity

    def _named_identity(self, name: str) -> str:
        try:
            arguments = dict(self.call.kwargs), init_kwargs_in(self.call.function)
            return identity_of(name, arguments, getattr(self.call.presenter, "transform", None))
        except NoIdentity as lacking:
            raise ValueError(
                f"cache={name!r} stands in for the function, but fn_kwargs, init_kwargs and a transform still count, "
                f"and {lacking} has no identity. Let the function capture it instead."
            ) from None

    def _check_name(self, entry: Results) -> None:
        code, before = own_code_identity(self.call).encode(), None
        with suppress(OSError):
            before = bytes(entry.folder.read(_CODE))
        if before not in (None, code) and self._caching.read:
            message = f"reuses the results that other code left under the name {self._caching.declared!r}."
            notices.notify(self.call, f"{message} If they should change, choose another name.")
        if before != code:
            with suppress(OSError):
                entry.folder.write(_CODE, code)
