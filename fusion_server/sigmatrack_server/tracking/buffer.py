"""The one treatment of late data: frames come in any order, and the engine takes them in time order.

This is the exact way with out-of-sequence measurements, by buffering and reprocessing. A frame that is earlier than one
that the engine has taken sends the engine back to a checkpoint. The server and the Python API both use it.
"""

from __future__ import annotations

import bisect
import math
from collections.abc import Callable
from typing import Literal, NamedTuple

from sigmatrack_common.observations import MAX_OBJECTS
from sigmatrack_server.tracking import limits
from sigmatrack_server.tracking.engine import Engine
from sigmatrack_server.tracking.records import Frame, Tracks

Refusal = Literal["late", "backwards", "duplicate", "oversized"]
CommitHook = Callable[[Engine, Frame], None]  # is called just before the engine takes a frame for good


class _Checkpoint(NamedTuple):
    taken: int  # how many of the buffer's frames the engine has taken
    engine: Engine


class ReorderBuffer:
    """Its tracks depend only on the frames that it accepted: not on their order, nor on when tracks were read."""

    def __init__(self, engine: Engine, committed_s: float = -math.inf) -> None:
        self.engine, self._taken = engine, 0
        self.committed_s = committed_s  # all before it is final, and can be neither added nor read
        self._max_delay_s = engine.settings.max_delay_s
        self._frames: list[Frame] = []  # in time order
        self._checkpoints: list[_Checkpoint] = []  # none while the engine has taken only committed frames
        self._work_left = 0  # until the next checkpoint, in detections
        self._spacing = 1  # the factor on CHECKPOINT_WORK

    def add(self, frame: Frame, now_s: float) -> Frame | Refusal:
        """Returns what is new in the frame, or the reason for refusing it.

        A frame with the camera and the time of another joins it, and a detection that both have counts once.
        """
        time_s, frames = frame.time_s, self._frames
        if time_s < now_s - self._max_delay_s:
            return "late"
        if time_s < self.committed_s:
            return "backwards"
        if not frames or time_s > frames[-1].time_s:
            frames.append(frame)
            return frame
        index = bisect.bisect_left(frames, place := frame[:2])
        if index < len(frames) and frames[index][:2] == place:
            held = frames[index].detections
            if not len(new := frame.detections.without(held)):
                return "duplicate"
            whole = held.union(new) if len(held.without(frame.detections)) else frame.detections
            if len(whole) > MAX_OBJECTS:
                return "oversized"
            frames[index], frame = frame._replace(detections=whole), frame._replace(detections=new)
        else:
            frames.insert(index, frame)
        self._rewind(index)
        return frame

    def count_before(self, time_s: float) -> int:
        return bisect.bisect_left(self._frames, (time_s,))

    def __len__(self) -> int:
        return len(self._frames)

    def pending(self) -> list[Frame]:
        """The frames that the engine has yet to take."""
        return self._frames[self._taken :]

    def drop_from(self, time_s: float) -> list[Frame]:
        """Take back the frames from that time on."""
        self._rewind(first := self.count_before(time_s))
        dropped, self._frames[first:] = self._frames[first:], []
        return dropped

    def _rewind(self, index: int) -> None:
        """See to it that the engine has taken no frame from `index` on."""
        if index < self._taken:
            while self._checkpoints[-1].taken > index:
                self._checkpoints.pop()
            self._taken, self.engine = self._checkpoints[-1].taken, self._checkpoints[-1].engine.copy()
            self._plan_checkpoint(spacing=1)

    def _plan_checkpoint(self, spacing: int) -> None:
        self._spacing = spacing
        self._work_left = spacing * limits.CHECKPOINT_WORK + limits.CHECKPOINT_WORK_PER_TRACK * self.engine.track_count

    def _keep_checkpoint(self, taken: int) -> None:
        self._checkpoints.append(_Checkpoint(taken, self.engine.copy()))
        self._plan_checkpoint(min(2 * self._spacing, limits.MAX_CHECKPOINT_SPACING) if taken else 1)

    def tracks(self, time_s: float) -> Tracks:
        """The tracks at `time_s`, which is not before `committed_s`, from the frames stamped at or before it."""
        frames, taken = self._frames, self._taken
        if not self._checkpoints:
            self._keep_checkpoint(taken)
        elif taken and frames[taken - 1].time_s > time_s:
            self._rewind(self.count_before(math.nextafter(time_s, math.inf)))
            taken = self._taken
        engine, count = self.engine, len(frames)
        while taken < count and (frame := frames[taken]).time_s <= time_s:
            engine.step(frame)
            taken += 1
            self._work_left -= len(frame.detections.records) + 1
            if self._work_left < 0:
                self._keep_checkpoint(taken)
        self._taken = taken
        return engine.tracks(time_s)

    def commit(self, until_s: float, hook: CommitHook | None = None) -> None:
        """Make the frames before `until_s` final, and forget them.

        The hook sees each frame that the engine had not taken before, so all of them if `tracks` is never called. If
        the engine is past that time, only the frames before one of its checkpoints can be forgotten.
        """
        final = self.count_before(until_s)
        if final >= self._taken:
            for frame in self._frames[self._taken : final]:
                if hook:
                    hook(self.engine, frame)
                self.engine.step(frame)
            self._taken, self._checkpoints = final, []
        elif final := max(each.taken for each in self._checkpoints if each.taken <= final):
            until_s = math.nextafter(self._frames[final - 1].time_s, math.inf)
            kept = (each for each in self._checkpoints if each.taken >= final)
            self._checkpoints = [each._replace(taken=each.taken - final) for each in kept]
        else:
            return
        self.committed_s, self._taken = max(self.committed_s, until_s), self._taken - final
        del self._frames[:final]
