"""Audio, through soundfile, with soxr to resample and PyAV for the formats that soundfile lacks."""

import io
import zlib
from collections.abc import Mapping
from dataclasses import dataclass, field
from importlib.util import find_spec
from types import SimpleNamespace
from typing import Any

import numpy as np

from lazyset.extras import require
from lazyset.features.media.base import Media, Stored, as_tensor
from lazyset.features.media.video import open_container
from lazyset.features.named import with_type_field


class Sound(dict[str, Any]):
    """`path`, `array` and `sampling_rate`, with the reading methods of torchcodec's `AudioDecoder`."""

    channels: np.ndarray

    @property
    def metadata(self) -> SimpleNamespace:
        (count, length), rate = self.channels.shape, self["sampling_rate"]
        return SimpleNamespace(
            sample_rate=rate,
            num_channels=count,
            duration_seconds=length / rate,
            duration_seconds_from_header=length / rate,
            path=self["path"],
        )

    def get_all_samples(self) -> SimpleNamespace:
        return self.get_samples_played_in_range()

    def get_samples_played_in_range(
        self, start_seconds: float = 0.0, stop_seconds: float | None = None
    ) -> SimpleNamespace:
        rate = self["sampling_rate"]
        stop = None if stop_seconds is None else round(stop_seconds * rate)
        data = self.channels[:, round(start_seconds * rate) : stop]
        return SimpleNamespace(
            data=as_tensor(data.copy()),
            sample_rate=rate,
            pts_seconds=start_seconds,
            duration_seconds=data.shape[1] / rate,
        )


@with_type_field
@dataclass(eq=False)
class Audio(Media):
    """Decodes to a `Sound`. Its float32 `array` is mono, or with `num_channels` above 1 has channels first."""

    extensions = tuple(f".{name}" for name in "aac aif aiff au caf flac m4a mp3 oga ogg opus sph w64 wav".split())

    sampling_rate: int | None = None
    decode: bool = True
    num_channels: int | None = None
    stream_index: int | None = None
    id: str | None = field(default=None, compare=False, repr=False)

    def encode_example(self, value: Any) -> Stored:
        """Returns the stored form. Raw 16-bit samples, in a `.pcm` file and with a `sampling_rate`, become a WAV."""
        if not (isinstance(value, Mapping) and "array" not in value and "sampling_rate" in value):
            return super().encode_example(value)
        stored = {"bytes": value.get("bytes"), "path": value.get("path")}
        if not str(stored["path"]).lower().endswith(".pcm"):
            return stored
        samples = np.frombuffer(self.content(stored), "<i2")
        return self._encode({"array": samples, "sampling_rate": value["sampling_rate"]})

    def checksum(self, decoded: Any) -> object:
        return decoded.get("sampling_rate"), zlib.crc32(np.ascontiguousarray(decoded.get("array")).data)

    def _decode(self, content: bytes, stored: Stored) -> Sound:
        samples, rate = self._samples(content)
        if self.num_channels and self.num_channels != samples.shape[1]:
            samples = np.repeat(samples.mean(axis=1, keepdims=True), self.num_channels, axis=1)
        if self.sampling_rate and self.sampling_rate != rate:
            samples, rate = require("soxr", "audio").resample(samples, rate, self.sampling_rate), self.sampling_rate
        channels = np.ascontiguousarray(samples.T)
        array = channels if (self.num_channels or 1) > 1 else channels.mean(axis=0)
        sound = Sound(path=stored["path"], array=array, sampling_rate=rate)
        sound.channels = channels
        return sound

    def _samples(self, content: bytes) -> tuple[np.ndarray, int]:
        """Returns the samples, with a row for each instant and a column for each channel, and their rate."""
        soundfile = require("soundfile", "audio")
        if not self.stream_index:
            try:
                return soundfile.read(io.BytesIO(content), dtype="float32", always_2d=True)
            except soundfile.LibsndfileError as error:
                if find_spec("av") is None:
                    raise ValueError(f"{error.error_string} AAC and M4A need: pip install 'lazyset[video]'") from None
        av = require("av", "video")
        with open_container(content) as container:
            stream = container.streams[self.stream_index] if self.stream_index else container.streams.audio[0]
            planar = av.AudioResampler("fltp")
            parts = [part.to_ndarray() for frame in container.decode(stream) for part in planar.resample(frame)]
            return np.concatenate(parts, axis=1).T, stream.rate

    def _encode(self, value: Any) -> Stored:
        if not isinstance(value, Mapping) or not {"array", "sampling_rate"} <= value.keys():
            raise TypeError("audio is a path, bytes, or a dict with 'array' and 'sampling_rate'")
        samples, buffer = np.asarray(value["array"]), io.BytesIO()
        if isinstance(value, Sound) and np.array_equal(samples, value.channels.mean(axis=0)):
            samples = value.channels
        whole = samples.dtype == np.int16
        samples = samples.T if whole else samples.T.astype(np.float32)
        require("soundfile", "audio").write(
            buffer, samples, int(value["sampling_rate"]), "PCM_16" if whole else "FLOAT", format="WAV"
        )
        return {"bytes": buffer.getvalue(), "path": value.get("path")}
