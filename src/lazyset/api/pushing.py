"""`push_to_hub`, for datasets, streams and their dicts."""

from typing import Any

from lazyset.api.view import View


class Pushing(View):
    pass


class PushingSplits(dict[str, Any]):
    pass
