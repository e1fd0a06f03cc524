"""Frames of a video file at their true times."""

from __future__ import annotations

import contextlib
import math
import os
from pathlib import Path
from typing import Callable, Generator, Iterator, TypeVar

import cv2
import numpy as np

from common.errors import UserError
from common.observations import Array
from common.tables import read_table

os.environ.setdefault("OPENCV_FFMPEG_LOGLEVEL", "-8")  # a broken file gets our one line, not FFmpeg's many

T = TypeVar("T")

UNIX_TIME_S = 1e8  # earlier times count from a recording's start
# Cameras are read side by side already, and more threads would hold frames back. JetPack 5's OpenCV has no such option.
ONE_THREAD = [cv2.CAP_PROP_N_THREADS, 1] if hasattr(cv2, "CAP_PROP_N_THREADS") else []


class FrameClock:
    """Capture times by frame number: from `<source stem>.times.csv`, else from `fps`, else not known."""

    def __init__(self, source: Path, fps: float | None) -> None:
        self._path, self._fps = source.with_suffix(".times.csv"), fps
        self.listed: dict[int, float] = self._read() if self._path.exists() else {}

    def _read(self) -> dict[int, float]:
        table = read_table(self._path, ("frame", "time"))
        frames, times = table.numbers("frame"), table.times()
        if not len(table):
            raise UserError(f"{self._path}: no rows; list each frame's time, or remove the file")
        table.require((frames >= 0) & (frames % 1 == 0), "frame must be a whole number from 0")
        order = np.argsort(frames, kind="stable")
        rising = np.ones(len(table), bool)
        rising[order[1:]] = (np.diff(frames[order]) > 0) & (np.diff(times[order]) > 0)
        table.require(rising, "each frame needs one row and a later time than the frame before; were digits lost?")
        return dict(zip(frames[order].astype(int).tolist(), times[order].tolist()))

    @property
    def first_s(self) -> float:
        return next(iter(self.listed.values()), 0.0)

    def time_s(self, frame: int) -> float | None:
        if self.listed:
            if frame not in self.listed:
                raise UserError(f"{self._path}: no time for frame {frame}; list every frame, counting from 0")
            return self.listed[frame]
        return frame / self._fps if self._fps else None


class VideoFile:
    """`delay_s` is taken off every frame's time, but not off `first_s`, from which --start and --end count."""

    def __init__(self, path: Path, fps: float | None = None, delay_s: float = 0.0) -> None:
        self.path, self.clock, self._delay_s = path, FrameClock(path, fps), delay_s
        if not path.is_file():
            raise UserError(f"{path}: no such file; mend the camera's source in the site file")
        with contextlib.closing(self._decode()) as frames:
            stamp_s, retrieve = next(frames, (0.0, None))
            if retrieve is None or (image := retrieve()) is None:
                raise UserError(f"{path}: no frame can be decoded; check that it is a whole video file")
        self.size_px = (image.shape[1], image.shape[0])
        count, claimed_fps = self._claims()
        self.nominal_fps = fps or claimed_fps or 25.0
        self.first_s = self.clock.first_s if self.clock.listed or fps or stamp_s < UNIX_TIME_S else stamp_s
        # By the container's claims, where no times file says better.
        self.last_s = max(
            self.clock.listed.values(), default=self.first_s + (max(count, 0) / self.nominal_fps or np.inf)
        )

    def _open(self) -> cv2.VideoCapture:
        capture = cv2.VideoCapture(str(self.path.resolve()), cv2.CAP_FFMPEG, ONE_THREAD)
        capture.set(cv2.CAP_PROP_ORIENTATION_AUTO, 1)  # the default differs between OpenCV releases
        return capture

    def _claims(self) -> tuple[float, float]:
        """The number of frames and their rate, as the container states them."""
        capture = self._open()
        return capture.get(cv2.CAP_PROP_FRAME_COUNT), capture.get(cv2.CAP_PROP_FPS)

    def _decode(self) -> Generator[tuple[float, Callable[[], Array]], None, None]:
        """Each frame's time by the container, and what makes its image."""
        capture = self._open()
        try:
            while capture.grab():
                yield round(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, 6), lambda: capture.retrieve()[1]
        finally:
            capture.release()

    def frames(self, start_s: float = -np.inf, end_s: float = np.inf) -> Iterator[tuple[float, Array]]:
        """(capture time, BGR image) for the frames from `start_s` to `end_s` inclusive."""
        return ((time_s, retrieve()) for time_s, retrieve in self.grabs(start_s, end_s))

    def grabs(self, start_s: float, end_s: float) -> Iterator[tuple[float, Callable[[], Array]]]:
        """The same, but a frame's image is made only if its function is called before the next frame is taken."""
        previous_s = -np.inf
        with contextlib.closing(self._decode()) as frames:
            for number, (stamp_s, retrieve) in enumerate(frames):
                time_s = self.clock.time_s(number)
                if time_s is None:  # OpenCV 4.5 gives 0 for a file's last frames
                    time_s = stamp_s if stamp_s > previous_s else previous_s + 1 / self.nominal_fps
                previous_s, time_s = time_s, time_s - self._delay_s
                if time_s > end_s:
                    return
                if time_s >= start_s:
                    yield time_s, retrieve


def thinned(frames: Iterator[tuple[float, T]], fps: float | None) -> Iterator[tuple[float, T]]:
    """The first of the (time, frame) in each 1 / `fps` of the clock, or without `fps` all."""
    last = None
    for frame in frames:
        if not fps or last != (last := math.floor(frame[0] * fps + 1e-4)):
            yield frame


def shrink(image: Array, size_px: tuple[int, int]) -> Array:
    """Resize by area averaging. Halving first is several times faster than one step."""
    while image.shape[1] >= 4 * size_px[0] and not (image.shape[0] % 2 or image.shape[1] % 2):
        image = cv2.resize(image, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
    if (image.shape[1], image.shape[0]) == size_px:
        return image
    return cv2.resize(image, size_px, interpolation=cv2.INTER_AREA if image.shape[1] > size_px[0] else cv2.INTER_LINEAR)
