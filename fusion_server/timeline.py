"""The server's clock, and the one mapping from recording time to it that all nodes playing files share."""

from __future__ import annotations

import time
from collections.abc import Collection

LEAD_S = 0.2  # lets every node hear of the start before its first frame is due
GONE_S = 2.0
CLOCK_SLACK_S = 5.0


class Timeline:
    """Unix time that never steps back. Recordings start when the first node asks, and anew once all have stopped."""

    def __init__(self) -> None:
        self._offset_s = time.time() - time.monotonic()
        self._shift_s = 0.0
        self._players: dict[str, float] = {}  # when each last asked

    def now(self) -> float:
        return time.monotonic() + self._offset_s

    def shift_for(self, camera: str, playing_s: float) -> float | None:
        """Server time minus recording time, for a node that is at `playing_s`; None if it must wait."""
        now = self.now()
        if not any(asked > now - GONE_S for asked in self._players.values()):
            self._shift_s = now + LEAD_S - playing_s
        self._players[camera] = now
        return self._shift_s

    def keep_after(self, time_s: float) -> float:
        """Run ahead of the wall clock if that lies before `time_s`, since ids come from time. Returns by how much."""
        ahead_s = max(0.0, time_s - self.now())
        self._offset_s += ahead_s
        return ahead_s

    def catch_up(self) -> float:
        """Follow a wall clock that was set forward, as after a boot without a battery. Returns how far we are ahead."""
        if time.time() - self.now() > CLOCK_SLACK_S:
            self.keep_after(time.time())
        return self.now() - time.time()

    def stopped(self, camera: str) -> None:
        self._players.pop(camera, None)


class ReplayTimeline(Timeline):
    """Recording time itself. It stands still until all `cameras` are ready."""

    def __init__(self, start_s: float, cameras: Collection[str]) -> None:
        super().__init__()
        self._start_s, self._awaited = start_s - LEAD_S, set(cameras)

    def now(self) -> float:
        return self._start_s if self._awaited else super().now()

    def catch_up(self) -> float:
        return 0.0

    def shift_for(self, camera: str, playing_s: float) -> float | None:
        self.stopped(camera)
        return None if self._awaited else 0.0

    def stopped(self, camera: str) -> None:
        if self._awaited:
            self._offset_s = self._start_s - time.monotonic()
            self._awaited.discard(camera)
