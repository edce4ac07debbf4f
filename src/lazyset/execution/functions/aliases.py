"""A function whose tokenizer has set its own truncation is still the function that it was before."""

from contextlib import suppress

from lazyset.execution.functions.task import Task, snapshot_of
from lazyset.execution.storage.folder import Folder


def original_digest(digest: str) -> str:
    with suppress(OSError):
        return bytes(Folder.named("results", digest).read("alias")).decode()
    return digest


def note_alias(task: Task, original: str) -> None:
    if (digest := snapshot_of(task.call).digest) != original:
        with suppress(OSError):
            Folder.named("results", digest).write("alias", original.encode())
