"""Fetching a file whose reader knows which bytes it will want, as that of Parquet does for each row group."""

from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain

from lazyset.io.fs.remote import PROBE_BYTES, REQUESTS_AT_ONCE, SHARE_FETCHED_TWICE, SMALL_BYTES, RemoteFile
from lazyset.io.fs.streams import GROWTH, TAIL_BYTES, RemoteStream
from lazyset.runtime.threads import map_in_threads
from lazyset.store.fetched import merged

SpansOf = Callable[[int], list[range]]
"""Gives the bytes that are read of the part with this number."""

_LARGEST_GAP = 32 << 10
_LEAST_WINDOW_BYTES, _MOST_WINDOW_BYTES = 2 << 20, 32 << 20
_MOST_HELD_BYTES = 128 << 20
_SHARE_THAT_IS_ALL = 0.8


def ready(stream: RemoteStream, wanted: range, count: int, spans_of: SpansOf) -> Iterator[int]:
    """Yields the numbers of the wanted parts, of `count` in all, each when the stream can read it without a request."""
    if stream.file.is_kept:
        return _through_the_cache(stream.file, wanted, count, spans_of)
    return _through_memory(stream, wanted, spans_of)


def _through_memory(stream: RemoteStream, wanted: range, spans_of: SpansOf) -> Iterator[int]:
    """The first parts take one round trip. Later ones come in growing windows, while those before are decoded."""

    def fetch(spans: list[range]) -> list[tuple[int, bytes]]:
        spans = spans if sum(map(len, spans)) <= _MOST_HELD_BYTES else []  # A larger part is read piece by piece.
        return map_in_threads(lambda span: (span.start, stream.file.read(span)), spans, REQUESTS_AT_ONCE)

    pool, nbytes = ThreadPoolExecutor(1, "lazyset"), 0
    coming: Future[list[tuple[int, bytes]]] | None = None
    parts, spans = _window(wanted, spans_of, SMALL_BYTES)
    if len(spans) > REQUESTS_AT_ONCE:
        parts, spans = _window(wanted, spans_of, 0)
    try:
        while parts:
            stream.hold(coming.result() if coming else fetch(spans))
            nbytes += sum(map(len, spans))
            size = min(max(GROWTH * nbytes, _LEAST_WINDOW_BYTES), _MOST_WINDOW_BYTES)
            present, (parts, spans) = parts, _window(range(parts.stop, wanted.stop), spans_of, size)
            coming = pool.submit(fetch, spans) if parts and present.start > wanted.start else None
            yield from present
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def _through_the_cache(file: RemoteFile, wanted: range, count: int, spans_of: SpansOf) -> Iterator[int]:
    """Nothing here is thrown away. So the more has been read of a file, the more is fetched beyond the wanted parts."""
    for number in wanted:
        if _lacks(file, spans_of(number)):
            with file.turn():  # Another reader may be fetching these very bytes, and more.
                if _lacks(file, spans_of(number)):
                    _keep_from(file, range(number, wanted.stop), count, spans_of)
        yield number


def _lacks(file: RemoteFile, spans: list[range]) -> bool:
    return bool(file.missing(spans)) and not file.local_path


def _keep_from(file: RemoteFile, wanted: range, count: int, spans_of: SpansOf) -> None:
    every = merged(chain.from_iterable(map(spans_of, range(count))))
    total = sum(map(len, every))
    fetched = total - sum(map(len, file.missing(every)))
    # The file's first and last bytes came with its version and its footer.
    middle = [range(max(span.start, PROBE_BYTES), min(span.stop, len(file.whole) - TAIL_BYTES)) for span in every]
    is_first_look = sum(map(len, file.missing(filter(None, middle)))) == sum(map(len, middle))
    size = max(GROWTH * fetched, _LEAST_WINDOW_BYTES)
    spans = _window(wanted, spans_of, 2 * size)[1]
    if not is_first_look:
        spans = _window(range(wanted.start, count), spans_of, max(size, sum(map(len, spans))))[1]
    enough = _SHARE_THAT_IS_ALL if is_first_look else SHARE_FETCHED_TWICE
    is_due = total <= _LEAST_WINDOW_BYTES or fetched + sum(map(len, spans)) >= enough * total
    if is_due and total >= _SHARE_THAT_IS_ALL * len(file.whole):
        file.download()
    else:
        file.keep(spans)


def _window(parts: range, spans_of: SpansOf, most_bytes: int) -> tuple[range, list[range]]:
    """Returns the first parts that fit in so many bytes, but at least one, and the requests that fetch them."""
    taken: list[list[range]] = []
    for spans in map(spans_of, parts):
        if (most_bytes := most_bytes - sum(map(len, spans))) < 0 and taken:
            break
        taken.append(spans)
    return parts[: len(taken)], merged(chain.from_iterable(taken), _LARGEST_GAP)
