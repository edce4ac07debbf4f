"""Column types, and the one place where values are inferred, widened and cast."""

from lazyset.features.class_label import ClassLabel
from lazyset.features.media.audio import Audio
from lazyset.features.media.image import Image
from lazyset.features.media.pdf import Pdf
from lazyset.features.media.video import Video
from lazyset.features.schema import Features
from lazyset.features.translation import Translation, TranslationVariableLanguages
from lazyset.features.types import (
    Array2D,
    Array3D,
    Array4D,
    Array5D,
    Feature,
    Json,
    LargeList,
    List,
    Map,
    Sequence,
    Value,
)

__all__ = [
    "Array2D",
    "Array3D",
    "Array4D",
    "Array5D",
    "Audio",
    "ClassLabel",
    "Feature",
    "Features",
    "Image",
    "Json",
    "LargeList",
    "List",
    "Map",
    "Pdf",
    "Sequence",
    "Translation",
    "TranslationVariableLanguages",
    "Value",
    "Video",
]
