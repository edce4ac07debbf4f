"""What a file may hold. Each limit is far above real use, and keeps a hostile or broken file from exhausting memory."""

from lazyset.config import settings
from lazyset.features import Feature, Features, List, Map
from lazyset.utils.py_utils import convert_file_size_to_int

MOST_DEPTH = 60
"""The deepest nesting allowed. Arrow's files hold no more than 64 levels."""
MOST_COLUMNS = 100_000
MOST_CARD_BYTES = 4 << 20
MOST_CARD_VALUES = 1_000_000


class LimitError(ValueError):
    """An exceeded limit. The reader that catches it adds the file's name and the position."""

    def __init__(self, problem: str, way_out: str) -> None:
        super().__init__(problem)
        self.way_out = way_out


def most_record_bytes() -> int:
    return convert_file_size_to_int(settings.max_record_size)


def check_record_size(nbytes: int) -> None:
    if nbytes > most_record_bytes():
        raise LimitError(
            f"one record is larger than {settings.max_record_size}",
            "Check for a quote or bracket that is never closed, or raise lazyset.settings.max_record_size.",
        )


def check_column_count(count: int) -> None:
    if count > MOST_COLUMNS:
        raise LimitError(
            f"there are more than {MOST_COLUMNS} columns", "Put the values in a list, or check the format."
        )


def too_deep() -> LimitError:
    return LimitError(f"values are nested more than {MOST_DEPTH} deep", "Flatten them, or store them as strings.")


def check_features(features: Features) -> None:
    level: list[Feature] = list(features.values())
    for _ in range(MOST_DEPTH + 1):
        check_column_count(len(level))
        level = [inner for feature in level for inner in _members(feature)]
        if not level:
            return
    raise too_deep()


def _members(feature: Feature) -> list[Feature]:
    if isinstance(feature, dict):
        return list(feature.values())
    return [feature.feature] if isinstance(feature, List) else [feature.entries] if isinstance(feature, Map) else []
