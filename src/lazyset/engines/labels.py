"""What text means beside a `ClassLabel`, in either engine."""

from collections.abc import Iterable

from lazyset.errors import QueryError
from lazyset.features import ClassLabel, Feature

NO_CLASS = -(1 << 40)
"""The number for a name that a label lacks. It equals no row's."""

_MOST_LISTED = 30


def class_number(label: ClassLabel, text: str) -> int:
    """Returns the number of the class with this name, or else the number that the text spells."""
    if text in label.names:
        return label.names.index(text)
    if text.strip().removeprefix("-").isdecimal():
        return int(text)
    more = f" and {label.num_classes - _MOST_LISTED} more" if label.num_classes > _MOST_LISTED else ""
    raise QueryError(
        f"{text!r} is not a class: the names are {label.names[:_MOST_LISTED]}{more}. "
        "To treat the column as text, call decode_labels() first."
    )


def is_class_number(label: ClassLabel, number: int) -> bool:
    """Tells whether a column may hold this number and still be the label. A negative one marks an unlabelled row."""
    return number < label.num_classes


def renumbering(source: ClassLabel, target: ClassLabel) -> list[int]:
    """Returns for each class of `source` the number of the class with its name in `target`."""
    numbers = {name: number for number, name in enumerate(target.names)}
    return [numbers.get(name, NO_CLASS) for name in source.names]


def one_label(features: Iterable[Feature | None], what: str) -> ClassLabel | None:
    """Returns the label among the features, or None. It raises if there are several that number their classes apart."""
    labels = [feature for feature in features if isinstance(feature, ClassLabel)]
    if other := next((label for label in labels if label.names != labels[0].names), None):
        raise QueryError(
            f"{what} would mix the classes {labels[0].names[:_MOST_LISTED]} with {other.names[:_MOST_LISTED]}, which "
            "are numbered differently. Call align_labels_with_mapping or decode_labels() on the datasets first."
        )
    return labels[0] if labels else None
