"""The kernel's side of an explorer: requests in, JSON out.

The browser asks, and asks again while there is work. So nothing is sent from a job's thread, which not every notebook
would deliver. An answer has only the parts that changed after the `clock` which the request says it has `seen`.
"""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from lazyset.display.text import MOST_OF_A_NAME, cut, one_line, visible
from lazyset.errors import LazysetError
from lazyset.explorer import pages
from lazyset.explorer.charts import Charts
from lazyset.explorer.jobs import Job
from lazyset.explorer.selection import Origin, Selected, Selection

_WAIT_SECONDS, _NAP_SECONDS = 0.1, 0.002
_LAST_ROW = 1 << 53


class Session:
    def __init__(self, origins: Mapping[str, Origin], page_size: int) -> None:
        self._origins, self._page_size = origins, page_size
        self._charts = {name: Charts(origin.dataset, pages.COLUMNS) for name, origin in origins.items()}
        self._wanted = self._shown = Selection(next(iter(origins)))
        self.selected = self._shown.of(origins[self._shown.split])
        """The rows that are shown. A selection takes their place only once its first page has been read."""
        self._offset, self._grid = 0, False
        self._lock = threading.RLock()
        self._jobs: dict[str, Job] = {}
        self._parts: dict[str, tuple[int, Any]] = {}
        self._clock = self._generation = 0
        self._error, self._is_cancelled = "", False

    def answer(self, request: Mapping[str, Any]) -> dict[str, Any]:
        """Acts on a request, waits a moment for a result, and returns what is new to whoever asked."""
        with self._lock:
            if request["action"] != "poll":
                self._error = ""
                self._act(request)
        seen, deadline = request["seen"], time.monotonic() + _WAIT_SECONDS
        while self._clock <= seen and self._running() and time.monotonic() < deadline:
            time.sleep(_NAP_SECONDS)
        with self._lock:
            work = [{"label": job.label, "fraction": job.fraction} for job in self._running()]
            return {
                "clock": self._clock,
                "parts": {name: part for name, (clock, part) in self._parts.items() if clock > seen},
                "work": work[0] if work else None,
                "error": self._error,
                "isCancelled": self._is_cancelled,
            }

    def cancel(self) -> None:
        """Stops all work, and stays with the rows that are shown."""
        with self._lock:
            self._is_cancelled |= bool(self._running())
            self._wanted = self._shown
            self._stop(*self._jobs)

    def _act(self, request: Mapping[str, Any]) -> None:
        wanted = self._wanted
        match request:
            case {"action": "start"}:
                if not self._jobs:  # Else this is a second view of the same explorer.
                    self._show(wanted, 0)
            case {"action": "resume"}:
                self._is_cancelled = False
                self._show(wanted, self._offset)
            case {"action": "cancel"}:
                self.cancel()
            case {"action": "go", "offset": int(offset)}:
                self._show(wanted, min(max(offset, 0), _LAST_ROW))
            case {"action": "layout", "grid": bool(grid)}:
                self._grid = grid
                self._show(wanted, self._offset if wanted == self._shown else 0)
            case {"action": "open", "row": int(row)}:
                self._start("row", "Reading the row", partial(self._open, self.selected, max(row, 0)))
            case {"action": "search", "text": str(text)}:
                self._show(replace(wanted, search=text), 0)
            case {"action": "where", "text": str(text)}:
                self._show(replace(wanted, where=text.strip()), 0)
            case {"action": "sort", "column": str(column)}:
                self._show(wanted.with_next_order(column), 0)
            case {"action": "unsort"}:
                self._show(replace(wanted, sort=None, reverse=False), 0)
            case {"action": "pick", "column": str(column), "bar": int(number)}:
                if wanted.split == self._shown.split:  # Else the bar is of a split that is being left.
                    bar = self._charts[wanted.split].bar(column, number)
                    self._show(wanted.with_pick(column, number, bar, add=bool(request.get("add"))), 0)
            case {"action": "unpick", "column": str(column)}:
                self._show(wanted.without_picks(column), 0)
            case {"action": "clear"}:
                self._show(Selection(wanted.split), 0)
            case {"action": "split", "name": str(name)} if name in self._origins:
                self._show(Selection(name), 0)
            case _:
                self._error = f"The explorer cannot do {dict(request)}. Run its cell again."

    def _show(self, selection: Selection, offset: int) -> None:
        self._wanted = selection
        self._start("page", "Reading rows", partial(self._read_page, selection, offset))

    def _read_page(self, selection: Selection, offset: int, job: Job) -> None:
        with self._lock:
            selected = self.selected if selection == self._shown else None
        selected = selected or selection.of(self._origins[selection.split])
        page = pages.page(selected.dataset, offset, self._page_size, grid=self._grid)
        with self._lock:
            job.check()
            if is_new := selection != self._shown:
                self._stop("row", "counts", *["charts"] * (selection.split != self._shown.split))
                self._generation, self._is_cancelled = self._generation + 1, False
            self._shown, self.selected, self._offset = selection, selected, page["offset"]
            self._publish("page", page | self._described())
            if not self._is_cancelled:
                self._update_charts(is_new)

    def _update_charts(self, is_new: bool) -> None:
        """Starts whichever of the jobs for the charts has not run to its end."""
        if is_new or "counts" not in self._jobs or self._jobs["counts"].is_stopped:
            self._recount()
        if "charts" not in self._jobs or self._jobs["charts"].is_stopped:
            self._start("charts", "Reading columns", partial(self._add_charts, self._charts[self._shown.split]))

    def _add_charts(self, charts: Charts, job: Job) -> None:
        for column in charts.missing():
            job.check()
            job.label = f"Charting {visible(cut(column, MOST_OF_A_NAME))}"
            charts.add(column)
            with self._lock:
                job.check()
                self._recount()

    def _recount(self) -> None:
        self._start("counts", "Counting", partial(self._count, self._shown, self.selected, self._generation))

    def _count(self, selection: Selection, selected: Selected, generation: int, job: Job) -> None:
        counted = self._charts[selection.split].counted(selected.typed_conditions, selection.picks)
        with self._lock:
            job.check()
            self._publish("charts", counted | {"generation": generation, "split": selection.split})

    def _open(self, selected: Selected, row: int, job: Job) -> None:
        if opened := pages.opened_row(selected.dataset, row):
            with self._lock:
                job.check()
                self._publish("row", opened)

    def _described(self) -> dict[str, Any]:
        """Returns the state of the controls."""
        shown = self._shown
        picks = [
            {"column": column, "text": visible(cut(f"{column}: {', '.join(bar.label for bar in bars.values())}", 80))}
            for column, bars in shown.picks.items()
        ]
        return {
            "generation": self._generation,
            "splits": list(self._origins),
            "split": shown.split,
            "search": shown.search,
            "where": shown.where,
            "picks": picks,
            "sort": shown.sort,
            "reverse": shown.reverse,
            "code": self.selected.code,
        }

    def _publish(self, name: str, part: Any) -> None:
        self._parts[name] = self._clock + 1, part
        self._clock += 1

    def _start(self, name: str, label: str, work: Callable[[Job], None]) -> None:
        """Starts a job, which takes the place of any earlier one of this name."""
        self._stop(name)
        self._jobs[name] = job = Job(label, work, self._failed)
        job.start()

    def _stop(self, *names: str) -> None:
        for name in self._jobs.keys() & names:
            self._jobs[name].stop()

    def _running(self) -> list[Job]:
        """Returns the running jobs, with the one that the user waits for most first."""
        jobs = (self._jobs.get(name) for name in ("page", "row", "charts", "counts"))
        return [job for job in jobs if job and job.is_running]

    def _failed(self, job: Job, error: Exception) -> None:
        with self._lock:
            if not job.is_stopped:
                self._error = visible(one_line(error, named=not isinstance(error, LazysetError)))
                if job is self._jobs["page"]:
                    self._wanted = self._shown
