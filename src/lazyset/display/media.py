"""Thumbnails and audio players, as small data URIs. No URL is fetched, and what cannot be shown is summarised."""

import base64
import io
import os
import re
import time
import warnings
from collections.abc import Callable
from functools import partial
from typing import IO, Any, Literal, NamedTuple

import numpy as np

from lazyset.display.text import MOST_OF_A_NAME, byte_size, cut, file_name
from lazyset.extras import require
from lazyset.features import Audio, Image
from lazyset.features.media.base import Media

_PAGE_BYTES = 1_000_000
_PAGE_SECONDS = 2.0
_BOX = 112, 56
_MOST_PIXELS = 40_000_000
# Not all that Pillow knows: for EPS it would start Ghostscript.
_IMAGE_FORMATS = "JPEG", "PNG", "GIF", "BMP", "TIFF", "PPM", "ICO", "JPEG2000", "WEBP", "TGA", "AVIF"
_CLIP_SECONDS = 10
_MOST_SAMPLES = 4_000_000
_IN_ZIP = re.compile("zip://.*::(?P<archive>.*)")


class Drawing(NamedTuple):
    """What stands for a file: a picture or a sound with its caption, or only some words."""

    kind: Literal["image", "audio", "placeholder"]
    caption: str
    source: str = ""
    """A data URI."""
    width: int = 0
    height: int = 0
    enlarged: bool = False


class Embedder:
    """Draws the media of one page, until they have taken its share of bytes or of time."""

    def __init__(self, box: tuple[int, int] = _BOX, clip_seconds: int = _CLIP_SECONDS, shares: int = 1) -> None:
        self._bytes, self._seconds = shares * _PAGE_BYTES, shares * _PAGE_SECONDS
        self._drawings = {Image: partial(_thumbnail, box), Audio: partial(_player, clip_seconds)}

    def draw(self, feature: Media, content: Any, path: str | None) -> Drawing:
        """Returns the drawing of one file. `content` is an Arrow buffer, or None if only its path is stored."""
        kind = type(feature).__name__.lower()
        if content is None and (reason := _why_not_read(feature, path)):
            return _placeholder(kind, path, reason)
        drawing = next((draw for known, draw in self._drawings.items() if isinstance(feature, known)), None)
        try:
            if drawing is None or self._bytes <= 0 or self._seconds <= 0:
                return _placeholder(kind, path, _size(content, path or ""))
            return self._embedded(drawing, feature, content, path or "")
        except ImportError:
            return _placeholder(kind, path, f"needs lazyset[{kind}]")
        except Exception:  # Decoders raise all sorts.
            return _placeholder(kind, path, "cannot be shown")

    def _embedded(self, drawing: Callable[[IO[bytes]], Drawing], feature: Media, content: Any, path: str) -> Drawing:
        start = time.monotonic()
        try:
            if content is None and _IN_ZIP.fullmatch(path):
                content = feature.content({"bytes": None, "path": path})
            with open(path, "rb") if content is None else io.BytesIO(content) as file:
                drawn = drawing(file)
        finally:
            self._seconds -= time.monotonic() - start
        self._bytes -= len(drawn.source)
        return drawn


def _why_not_read(feature: Media, path: str | None) -> str | None:
    if not path:
        return "empty"
    file = member["archive"] if (member := _IN_ZIP.fullmatch(path)) else path
    if "://" in file or feature.follows == "nothing":
        return "not fetched"
    return None if os.path.isfile(file) else "no such file"


def _size(content: Any, path: str) -> str:
    if content is None and _IN_ZIP.fullmatch(path):
        return "in a zip"
    return byte_size(os.path.getsize(path) if content is None else content.size)


def _placeholder(kind: str, path: str | None, remark: str) -> Drawing:
    name = [cut(file_name(path), MOST_OF_A_NAME)] if path else []
    return Drawing("placeholder", " · ".join([kind, *name, remark]))


def _thumbnail(box: tuple[int, int], file: IO[bytes]) -> Drawing:
    pillow = require("PIL.Image", "image")
    with warnings.catch_warnings(action="ignore"):
        image = pillow.open(file, formats=_IMAGE_FORMATS)
        width, height = image.size
        image.draft(None, (2 * box[0], 2 * box[0]))  # A JPEG then decodes at a fraction of its size.
        if image.width * image.height > _MOST_PIXELS:
            return _placeholder("image", None, f"{width}\N{MULTIPLICATION SIGN}{height}")
        upright = require("PIL.ImageOps", "image").exif_transpose(image)
        if upright.size != image.size:
            width, height = height, width
        image = _with_8_bits(upright)
    image.thumbnail((2 * box[0], 2 * box[1]))  # Twice the box, for dense screens.
    scale = min(box[0] / width, box[1] / height)
    kind, buffer = "png" if scale > 1 or image.mode == "RGBA" else "jpeg", io.BytesIO()
    image.save(buffer, kind, quality=85)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    caption = f"{width}\N{MULTIPLICATION SIGN}{height}"
    return Drawing("image", caption, _data_uri(f"image/{kind}", buffer), *size, enlarged=scale > 1)


def _with_8_bits(image: Any) -> Any:
    if image.mode.startswith(("I", "F")):  # Converting would clip a depth map or a scan to white.
        values = np.nan_to_num(np.asarray(image, np.float64), posinf=0, neginf=0)
        stretched = (values - values.min()) * (255 / (np.ptp(values) or 1))
        return require("PIL.Image", "image").fromarray(stretched.astype(np.uint8))
    return image.convert("RGBA" if image.has_transparency_data else "RGB")


def _player(seconds: int, file: IO[bytes]) -> Drawing:
    soundfile = require("soundfile", "audio")
    with soundfile.SoundFile(file) as sound:
        rate, frames = sound.samplerate, sound.frames
        wanted = min(seconds * rate, _MOST_SAMPLES // sound.channels)
        samples = sound.read(wanted, dtype="float32", always_2d=True)
    caption = f"{_duration(frames / rate)} · {rate / 1000:g} kHz"
    if not len(samples):
        return _placeholder("audio", None, caption)
    if frames > wanted:
        caption = f"first {wanted / rate:.2g} s of {caption}"
    # MP3 is a tenth of the size of WAV, and every browser plays it.
    kind, media_type = ("MP3", "audio/mpeg") if "MP3" in soundfile.available_formats() else ("WAV", "audio/wav")
    new_rate, buffer = 16_000 if rate <= 16_000 else 24_000, io.BytesIO()
    mono = np.nan_to_num(samples).clip(-1, 1).mean(axis=1)
    soundfile.write(buffer, require("soxr", "audio").resample(mono, rate, new_rate), new_rate, format=kind)
    return Drawing("audio", caption, _data_uri(media_type, buffer))


def _duration(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds < 60 else f"{int(seconds // 60)} min {int(seconds % 60)} s"


def _data_uri(media_type: str, buffer: io.BytesIO) -> str:
    return f"data:{media_type};base64,{base64.b64encode(buffer.getvalue()).decode()}"
