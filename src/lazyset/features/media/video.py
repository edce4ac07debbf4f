"""Video, through PyAV."""

import io
from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from types import SimpleNamespace
from typing import Any

import numpy as np

from lazyset.extras import require
from lazyset.features.media.base import Media, Stored, as_tensor
from lazyset.features.named import with_type_field


@with_type_field
@dataclass(eq=False)
class Video(Media):
    """Decodes to a `Clip`. Frames are found exactly, on the CPU, so `device` and `seek_mode` are ignored."""

    extensions = (".avi", ".mkv", ".mov", ".mp4", ".mpeg", ".mpg", ".webm")

    decode: bool = True
    stream_index: int | None = None
    dimension_order: str = "NCHW"
    num_ffmpeg_threads: int = 1
    device: str | None = "cpu"
    seek_mode: str = "exact"
    id: str | None = field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        if self.dimension_order not in ("NCHW", "NHWC"):
            raise ValueError(f"dimension_order must be 'NCHW' or 'NHWC', not {self.dimension_order!r}.")

    def _decode(self, content: bytes, stored: Stored) -> "Clip":
        return Clip(content, stored, self)

    def _encode(self, value: Any) -> Stored:
        if not isinstance(value, Clip):
            raise TypeError("a video is a path or a file's bytes")
        return value.stored


class Clip:
    """RGB frames by number, decoded when they are asked for, with the methods of torchcodec's `VideoDecoder`."""

    def __init__(self, content: bytes, stored: Stored, feature: Video) -> None:
        self.stored, self._content, self._feature = stored, content, feature
        with open_container(self._content) as container:
            stream = self._stream(container)
            packets = [
                (packet.pts, packet.is_keyframe)
                for packet in container.demux(stream)
                if packet.pts is not None and not packet.is_discard
            ]
            self._times = sorted(time for time, _ in packets)
            self._keys = sorted(time for time, is_key in packets if is_key)
            self._tick, rate = float(stream.time_base), float(stream.average_rate or stream.guessed_rate or 1)
            self.metadata = SimpleNamespace(
                num_frames=len(packets),
                average_fps=rate,
                duration_seconds=len(packets) / rate,
                width=stream.width,
                height=stream.height,
                codec=stream.codec_context.name,
                path=stored["path"],
            )

    def __len__(self) -> int:
        return len(self._times)

    def __iter__(self) -> Iterator[Any]:
        return (as_tensor(frame) for frame in self._frames(range(len(self))))

    def __getitem__(self, key: int | slice) -> Any:
        return self.get_frames_at(range(len(self))[key]).data if isinstance(key, slice) else self.get_frame_at(key).data

    def get_frame_at(self, index: int) -> SimpleNamespace:
        return SimpleNamespace(**{name: values[0] for name, values in vars(self.get_frames_at([index])).items()})

    def get_frame_played_at(self, seconds: float) -> SimpleNamespace:
        return self.get_frame_at(max(0, bisect_right(self._times, seconds / self._tick + 1e-6) - 1))

    def get_frames_in_range(self, start: int, stop: int, step: int = 1) -> SimpleNamespace:
        return self.get_frames_at(range(len(self))[start:stop:step])

    def get_frames_at(self, indices: Iterable[int]) -> SimpleNamespace:
        numbers = [range(len(self))[index] for index in indices]
        ascending = sorted(set(numbers))
        frames = dict(zip(ascending, self._frames(ascending), strict=True))
        return SimpleNamespace(
            data=as_tensor(np.array([frames[number] for number in numbers], np.uint8)),
            pts_seconds=as_tensor(np.array([self._times[number] * self._tick for number in numbers])),
            duration_seconds=as_tensor(np.full(len(numbers), 1 / self.metadata.average_fps)),
        )

    def _frames(self, ascending: Iterable[int]) -> Iterator[np.ndarray]:
        with open_container(self._content) as container:
            stream = self._stream(container)
            stream.codec_context.thread_count = self._feature.num_ffmpeg_threads
            frames, reached = container.decode(stream), self._times[0] if self._times else 0
            for time in (self._times[number] for number in ascending):
                place = bisect_right(self._keys, time) - 1
                if place >= 0 and self._keys[place] > reached:
                    container.seek(self._keys[place], stream=stream)
                    frames = container.decode(stream)
                frame, reached = next(frame for frame in frames if frame.pts >= time), time
                pixels = frame.to_ndarray(format="rgb24")
                channels_first = self._feature.dimension_order == "NCHW"
                yield np.ascontiguousarray(pixels.transpose(2, 0, 1)) if channels_first else pixels

    def _stream(self, container: Any) -> Any:
        index = self._feature.stream_index
        return container.streams.video[0] if index is None else container.streams[index]


def open_container(content: bytes) -> Any:
    # A playlist could otherwise make FFmpeg open other files and hosts.
    return require("av", "video").open(io.BytesIO(content), container_options={"protocol_whitelist": "none"})
