"""What time it is, for a tracker that has no clock but its frames' stamps."""

from __future__ import annotations

import math

from sigmatrack_server.tracking.cameras import Cameras
from sigmatrack_server.tracking.limits import LEAP_DOUBTED_S, LEAP_FRAMES_PER_CAMERA, MAX_LEAP_FRAMES

NO_SPAN = (math.inf, math.inf)


class Watermark:
    """The newest stamp that can be believed. Wild stamps must not make all others late.

    So time leaps ahead only once no frame has stayed behind for `max_delay_s`, and goes back if frames then carry on
    from before the leap.
    """

    def __init__(self, cameras: Cameras, max_delay_s: float) -> None:
        self._cameras, self._max_delay_s = cameras, max_delay_s
        self.now_s = -math.inf
        self._far_ahead_s: list[float] = []  # the latest frames' times, while they all lie far after `now_s`
        self._skipped_s = NO_SPAN  # the nearer half of the time that the last leap skipped

    @property
    def final_s(self) -> float:
        """No frame from before it will be taken, even if time goes back from a recent leap."""
        left_s, halfway_s = self._skipped_s
        in_doubt = math.isfinite(left_s) and self.now_s < 2 * halfway_s - left_s + LEAP_DOUBTED_S
        return (left_s if in_doubt else self.now_s) - self._max_delay_s

    def note(self, time_s: float) -> float:
        """Take note of a frame's time, and return the time now."""
        ahead_s = time_s - self.now_s
        if ahead_s > self._max_delay_s:
            self._note_leap(time_s)
            return min(self.now_s, time_s)
        if ahead_s < -self._max_delay_s:
            if not self._skipped_s[0] < time_s < self._skipped_s[1]:
                return self.now_s
            self.now_s, self._skipped_s = time_s, NO_SPAN
        elif ahead_s > 0:
            self.now_s = time_s
        if self._far_ahead_s:
            self._far_ahead_s.clear()
        return self.now_s

    def _note_leap(self, time_s: float) -> None:
        times_s = self._far_ahead_s
        times_s.append(time_s)
        lasted = abs(time_s - times_s[0]) >= self._max_delay_s or len(times_s) > MAX_LEAP_FRAMES
        if lasted and len(times_s) > LEAP_FRAMES_PER_CAMERA * len(self._cameras.names):
            times_s.sort()
            self._skipped_s, self.now_s = (self.now_s, (self.now_s + times_s[0]) / 2), times_s[0]
            for later_s in times_s:
                if later_s - self.now_s <= self._max_delay_s:
                    self.now_s = later_s
            times_s.clear()
