"""The explorer as a notebook's widget."""

import uuid
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import anywidget
import traitlets
from IPython.display import publish_display_data

from lazyset.explorer.selection import Origin
from lazyset.explorer.session import Session

if TYPE_CHECKING:
    from lazyset.api.dataset import Dataset

_SCRIPTS = "elements.js", "values.js", "charts.js", "rows.js", "explorer.js"
"""A widget is given one module, so these are joined, and each may use the names of those before it."""


def _read(name: str) -> str:
    return (Path(__file__).with_name("browser") / name).read_text(encoding="utf-8")


class Explorer(anywidget.AnyWidget):
    """A live view of a dataset, as `explore()` returns it. It starts work only once a notebook shows it."""

    _esm = "\n".join(map(_read, _SCRIPTS))
    _css = _read("explorer.css")
    _still_class = traitlets.Unicode().tag(sync=True)
    """The CSS class of the static view, which the live one hides."""

    def __init__(self, origins: Mapping[str, Origin], page_size: int, still: str, text: str) -> None:
        self._session, self._still, self._text = Session(origins, page_size), still, text
        super().__init__(_still_class=f"lzx-still-{uuid.uuid4().hex}")
        self.on_msg(self._on_request)

    @property
    def dataset(self) -> "Dataset":
        """The rows that are selected, in the order shown. It is as lazy as any dataset, and keeps the format."""
        return self._session.selected.dataset

    @property
    def code(self) -> str:
        """The Python expression that gives `dataset`."""
        return self._session.selected.code

    def close(self) -> None:
        """Stops the explorer's work, and removes it from the notebook."""
        self._session.cancel()
        super().close()

    def __repr__(self) -> str:
        return self._text

    def _repr_mimebundle_(self, **options: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        data, metadata = super()._repr_mimebundle_(**options) or ({}, {})
        return data | {"text/html": self._still}, metadata

    def _ipython_display_(self) -> None:
        """Shows the static view as an output of its own, since JupyterLab falls back on nothing for a lost widget."""
        data, metadata = self._repr_mimebundle_()
        still = {"text/html": f'<div class="{self._still_class}">{data.pop("text/html")}</div>'}
        publish_display_data(data | {"text/plain": ""}, metadata)  # type: ignore[no-untyped-call]
        publish_display_data(still | {"text/plain": self._text})  # type: ignore[no-untyped-call]

    def _on_request(self, widget: object, request: dict[str, Any], buffers: object) -> None:
        if "action" in request:
            self.send(self._session.answer(request) | {"view": request["view"], "seen": request["seen"]})
