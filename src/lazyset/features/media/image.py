"""Images, through Pillow."""

import io
import sys
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from lazyset.errors import MediaError
from lazyset.extras import require
from lazyset.features.media.base import Media, Stored
from lazyset.features.named import with_type_field

_PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
_ORIENTATION = 0x0112


@with_type_field
@dataclass(eq=False, repr=False)
class Image(Media):
    """Decodes to a `PIL.Image`, upright and in `mode` if one is given.

    Arrays and decoded images are stored losslessly, or in `format`, which is any that Pillow writes, such as `"JPEG"`.
    Files and their bytes are stored as they are.
    """

    dtype = "PIL.Image.Image"
    extensions = tuple(
        f".{name}"
        for name in "apng avif bmp gif ico j2k jfif jp2 jpe jpeg jpg pbm pgm png pnm ppm tga tif tiff webp".split()
    )

    mode: str | None = None
    decode: bool = True
    id: str | None = field(default=None, compare=False, repr=False)
    format: str | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        if self.format is not None:
            self.format = _format_named(self.format)

    def __repr__(self) -> str:
        chosen = f", format={self.format!r}" if self.format else ""
        return f"Image(mode={self.mode!r}, decode={self.decode!r}{chosen})"

    def checksum(self, decoded: Any) -> object:
        return decoded.size, decoded.mode, zlib.crc32(decoded.tobytes())

    def _failure(self, message: str) -> Exception:
        # Programs that skip bad images catch Pillow's own error.
        bases = MediaError, require("PIL", "image").UnidentifiedImageError
        return type("MediaError", bases, {"__reduce__": lambda error: (MediaError, error.args)})(message)

    def _decode(self, content: bytes, stored: Stored) -> Any:
        image = require("PIL.Image", "image").open(io.BytesIO(content))
        image.load()
        if stored["bytes"] is None:
            image.filename = stored["path"]
        if image.getexif().get(_ORIENTATION, 1) != 1:
            image = require("PIL.ImageOps", "image").exif_transpose(image)
        return image.convert(self.mode) if self.mode and self.mode != image.mode else image

    def _encode(self, value: Any) -> Stored:
        pillow = require("PIL.Image", "image")
        if not isinstance(value, pillow.Image):
            value = pillow.fromarray(_pixels(value))
        # Tiles remain while the file is unread, so nothing can have been edited.
        if getattr(value, "filename", "") and getattr(value, "tile", None) and not value.tell():
            return {"bytes": None, "path": value.filename}
        buffer = io.BytesIO()
        if self.format is None:
            value.save(buffer, "PNG" if value.mode in _PNG_MODES else "TIFF")
        else:
            try:
                (value.convert(self.mode) if self.mode else value).save(buffer, self.format)
            except (OSError, ValueError) as error:  # As a misfit, a `map` would fall back on PNG without a word.
                raise MediaError(
                    f"An image of mode {value.mode} cannot be stored as {self.format}: {error}. Convert it, or declare "
                    f"Image(mode='RGB', format={self.format!r})."
                ) from error
        return {"bytes": buffer.getvalue(), "path": None}


def _format_named(name: str) -> str:
    """Returns Pillow's own name for a format that it writes, given that name or an extension, in any case."""
    pillow = require("PIL.Image", "image")
    by_extension, upper = pillow.registered_extensions(), str(name).upper()  # The call also loads every plugin.
    format = upper if upper in pillow.SAVE else by_extension.get(f".{upper.lower()}")
    if format not in pillow.SAVE:
        raise ValueError(f"Pillow writes no format {name!r}. Choose from {', '.join(sorted(pillow.SAVE))}.")
    return str(format)


def is_image(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("PIL.Image"), "Image", ()))


def _pixels(value: Any) -> np.ndarray:
    array = np.asarray(value)
    if array.ndim not in (2, 3) or array.dtype.kind not in "biuf":
        raise TypeError("an image is a path, bytes, a PIL image, or an array of height, width and perhaps channels")
    if array.dtype.kind == "b" or (array.ndim == 2 and array.dtype.name in ("uint8", "uint16", "int32", "float32")):
        return array
    narrow = array.astype(np.uint8 if array.ndim == 3 else np.float32 if array.dtype.kind == "f" else np.int32)
    if narrow.dtype.kind != "f" and not np.array_equal(narrow, array):
        raise ValueError(f"its pixels do not fit {narrow.dtype}")
    return narrow
