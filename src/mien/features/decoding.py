"""A recording's sound and pictures, on one clock, in one pass and in bounded memory."""

import logging
import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from mien.errors import needs_extra
from mien.features.broken import BrokenRecordingError

with needs_extra("media", "Reading a recording"):
    import av
    from av.container import InputContainer
    from av.stream import Disposition

    from mien.features.footage import Footage, Frame
    from mien.features.soundtrack import Sound, Soundtrack

__all__ = ["Frame", "Sound", "decode", "decode_file", "measure"]

logger = logging.getLogger(__name__)

MAX_PIXELS = 8192 * 4320
MAX_GAP = 3600.0
"""Seconds that a track's timestamps may skip."""

_SIZE_LIMIT = {"max_pixels": str(MAX_PIXELS)}
# Playlists, whose content is in other files, and text that FFmpeg would draw as a video.
_NOT_RECORDINGS = {"concat", "dash", "hls", "imf", "tty", "bin"}
# Formats whose header states the length. That of others may be a guess from the bit rate.
_STATE_THEIR_LENGTH = {"mov", "matroska", "flv", "avi", "asf", "flac"}
# Seconds that audio decoders and the resampler need to settle after a seek.
_RUN_UP = 0.5

Track = av.AudioStream | av.VideoStream


def decode_file(
    path: Path,
    start: float | None = None,
    end: float | None = None,
    *,
    audio: bool = True,
    video: bool = True,
    threads: int = 1,
) -> Iterator[Sound | Frame]:
    """Decode a local file, or a stretch of it, which equals that part of the whole."""
    landing = _find_landing(path, start or 0.0, audio, video)
    with open_file(path) as container:
        if landing is not None:
            container.seek(landing)
        yield from decode(
            container, str(path), start, end, audio=audio, video=video, threads=threads
        )


def decode(
    container: InputContainer,
    name: str,
    start: float | None = None,
    end: float | None = None,
    *,
    audio: bool = True,
    video: bool = True,
    threads: int = 1,
) -> Iterator[Sound | Frame]:
    """Decode what PyAV has opened, which may be a pipe or a device, as it arrives.

    Time zero is the start of the earliest track. Sound is gapless from `start` onwards.
    Each of the video's `threads` beyond the first delays it by a frame.
    """
    start, end = start or 0.0, math.inf if end is None else end
    if not choose_tracks(container, audio=True, video=True):
        raise BrokenRecordingError(f"{name} holds neither sound nor video; name a recording.")
    readers = {
        track.index: _Reader(track, name, _origin(container), start, end, threads)
        for track in choose_tracks(container, audio, video)
    }
    reached = 0.0
    try:
        for packet in container.demux():
            reached = max(reached, _end_of(packet))
            if reader := readers.get(packet.stream.index):
                yield from reader.read(packet)
            if all(reader.finished for reader in readers.values()):
                break
        else:
            _check_length(container, name, reached, start, end)
    except av.FFmpegError as error:
        raise _unreadable(name, error.strerror) from error
    for reader in readers.values():
        yield from reader.close()


def measure(path: Path) -> float:
    """How many seconds a file lasts, by its packets: not every header knows."""
    with open_file(path) as container:
        try:
            return max(map(_end_of, container.demux()), default=0.0) - _origin(container)
        except av.FFmpegError as error:
            raise _unreadable(str(path), error.strerror) from error


class _Reader:
    """Decodes one track, and passes over packets that are damaged."""

    def __init__(
        self, track: Track, name: str, origin: float, start: float, end: float, threads: int
    ) -> None:
        self._name, self._kind, self._origin, self._start = name, track.type, origin, start
        self._unit = track.time_base or 0
        self._due: float | None = None
        self._damaged = 0
        # AVI holds no presentation times, and FFmpeg's guesses are out of order with B-frames.
        self._in_decoding_order = track.container.format.name == "avi" and track.type == "video"
        # After a seek in an MPEG program stream, the first sounds are stamped a frame late.
        unsettled = track.container.format.name == "mpeg" and track.type == "audio"
        self._earliest = start - _RUN_UP / 2 if unsettled else -math.inf
        if track.codec_context is None:
            raise _unreadable(name, f"FFmpeg has no decoder for its {track.type}")
        track.codec_context.thread_count = 1
        self._output: Soundtrack | Footage = Soundtrack(start, end)
        if isinstance(track, av.VideoStream):
            if track.width * track.height > MAX_PIXELS:
                raise BrokenRecordingError(
                    f"{name} has pictures of {track.width} × {track.height} pixels;"
                    " scale it down to 8192 × 4320 or less."
                )
            track.codec_context.options = dict(_SIZE_LIMIT)
            track.codec_context.thread_type, track.codec_context.thread_count = "AUTO", threads
            self._output = Footage(start, end, track.sample_aspect_ratio)

    @property
    def finished(self) -> bool:
        return self._output.finished

    def read(self, packet: "av.Packet[Any]") -> Iterator[Sound | Frame]:
        if self.finished:
            return
        try:
            frames = packet.decode()
        except av.FFmpegError:
            # A seek may land inside a packet, and damage before a stretch is not the stretch's.
            time = _time_of(packet)
            self._damaged += time is None or not self._start or time - self._origin >= self._start
            return
        for frame in frames:
            if (time := self._time(frame)) >= self._earliest:
                yield from self._output.push(frame, time)

    def close(self) -> Iterator[Sound]:
        if self._damaged and self._due is None:
            raise _unreadable(self._name, f"none of its {self._kind} decodes")
        if self._damaged:
            logger.warning(
                "%s: passed over %d damaged %s packets.", self._name, self._damaged, self._kind
            )
        if isinstance(self._output, Soundtrack):
            yield from self._output.flush()

    def _time(self, frame: av.AudioFrame | av.VideoFrame) -> float:
        """The frame's own time, or else the end of the frame before it."""
        due = self._due or 0.0
        stamp = frame.dts if self._in_decoding_order else frame.pts
        time = round(due if stamp is None else float(stamp * self._unit) - self._origin, 6)
        if self._due is not None and not -2 < time - due < MAX_GAP:
            raise BrokenRecordingError(
                f"The {self._kind} of {self._name} jumps from {due:.1f} s to {time:.1f} s;"
                " convert the file, so that its timestamps run on."
            )
        if isinstance(frame, av.AudioFrame):
            self._due = time + frame.samples / frame.sample_rate
        else:
            self._due = time + float(frame.duration * self._unit)
        return time


def open_file(path: Path) -> InputContainer:
    if not path.is_file():
        raise BrokenRecordingError(
            f"There is no file {path}; a recording must be a file on this machine."
        )
    try:
        container = av.open(
            f"file:{path}",
            options={"protocol_whitelist": "file", **_SIZE_LIMIT},
            metadata_errors="replace",
        )
    except av.FFmpegError as error:
        cause = error.strerror if path.stat().st_size else "it is empty"
        raise _unreadable(str(path), cause) from error
    if container.format.name in _NOT_RECORDINGS:
        container.close()
        raise BrokenRecordingError(f"{path} is a playlist or a text; name the recording itself.")
    return container


def choose_tracks(container: InputContainer, audio: bool, video: bool) -> list[Track]:
    """Of each kind that is wanted, the default track or else the first. Cover art is no video."""
    films = [t for t in container.streams.video if not t.disposition & Disposition.attached_pic]
    kinds: list[list[Track]] = [
        [*container.streams.audio] if audio else [],
        [*films] if video else [],
    ]
    return [
        max(tracks, key=lambda track: bool(track.disposition & Disposition.default))
        for tracks in kinds
        if tracks
    ]


def _find_landing(path: Path, start: float, audio: bool, video: bool) -> int | None:
    """A place to seek to from which every track has a key frame before `start`, if there is one.

    It is tried out, because in formats without an index FFmpeg lands between key frames.
    """
    margin = 2 * _RUN_UP
    while margin < start:
        with open_file(path) as container, suppress(av.FFmpegError):
            origin = _origin(container)
            landing = round((origin + start - margin) * av.time_base)
            container.seek(landing)
            if _keyed_by(container, choose_tracks(container, audio, video), origin + start):
                return landing
        margin *= 8
    return None


def _keyed_by(container: InputContainer, tracks: list[Track], start: float) -> bool:
    waiting = {track.index for track in tracks}
    for packet in container.demux():
        if packet.stream.index in waiting:
            time = _time_of(packet)
            if time is None or time > start - _RUN_UP:
                return False
            if packet.is_keyframe:
                waiting.remove(packet.stream.index)
        if not waiting:
            return True
    return False


def _check_length(
    container: InputContainer, name: str, reached: float, start: float, end: float
) -> None:
    """Refuse a stretch that the file should hold but does not. `reached` is on the file's clock."""
    origin = _origin(container)
    tracks = choose_tracks(container, audio=True, video=True)
    lengths = [float(t.duration * t.time_base) for t in tracks if t.duration and t.time_base]
    stated = max(lengths, default=(container.duration or 0) / av.time_base)
    reliable = container.format.name.split(",")[0] in _STATE_THEIR_LENGTH
    if reliable and reached < min(stated, origin + end) - 1:
        raise BrokenRecordingError(
            f"{name} is cut short before {min(stated, end):.1f} s;"
            " copy it again, or give an earlier `end`."
        )
    if start > 0 and reached <= origin + start:
        raise BrokenRecordingError(
            f"{name} ends before {start:g} s; give an earlier `start`, in seconds."
        )


def _origin(container: InputContainer) -> float:
    return (container.start_time or 0) / av.time_base


def _time_of(packet: "av.Packet[Any]") -> float | None:
    stamp = packet.dts if packet.pts is None else packet.pts
    return None if stamp is None else float(stamp * packet.time_base)


def _end_of(packet: "av.Packet[Any]") -> float:
    time = _time_of(packet)
    # A time code is one packet that spans the whole recording.
    if time is None or packet.stream.type == "data":
        return 0.0
    return time + float((packet.duration or 0) * packet.time_base)


def _unreadable(name: str, cause: str | None) -> BrokenRecordingError:
    return BrokenRecordingError(
        f"{name} cannot be read as a recording ({cause}); replace or convert it."
    )
