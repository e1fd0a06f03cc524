"""What the server knows of each node's health."""

from __future__ import annotations

import math
from collections import Counter, deque
from collections.abc import Iterable

from sigmatrack_common.machine import machine_id
from sigmatrack_common.site import Site
from sigmatrack_common.wire import NodeStatus
from sigmatrack_server import shapes
from sigmatrack_server.link.diagnosis import CameraWatch
from sigmatrack_server.link.sequence import Sequence
from sigmatrack_server.tracking import Alignment, Detections, Frame

SILENT_S = 2.0
RECENT_S = 10.0  # a refusal or a ghost is a warning for this long
MAX_HELD = 4096  # frames of one camera that wait to be committed
SMOOTHING = 0.1
SAME_DATE_S = 60.0  # clocks that differ by less agree on how old data is

UNKNOWN = NodeStatus(boot="", kinds=[])  # of a node that has yet to send its own
ADVICE = {
    "late": "frames arrive later than the limit; check the network and the node's load",
    "future": "frames are stamped ahead of the server's clock",
    "backwards": "frames are stamped earlier than ones already committed",
    "duplicate": "frames come twice; is the camera run twice?",
    "rate": "frames come faster than the server takes them from one camera",
    "observation": "observations have an impossible position, covariance or kind",
    "kinds": "its site file has other objects than the server's; copy the server's to it",
    "version": "it speaks another wire version; run one release on both",
    "malformed": "messages can't be read",
    "oversized": "messages or frames are over the size limit",
    "time": "frames have no finite time",
}


class NodeRecord:
    def __init__(self, site: Site, camera: str, camera_id: int) -> None:
        self.camera, self.camera_id = camera, camera_id
        self.watch, self.sequence = CameraWatch(site), Sequence()
        self.status: NodeStatus | None = None
        self.kinds_differ = False
        self.route = b""  # its connection, which names the sender of an unreadable message
        self.heard_s = -math.inf
        self.newest = Frame(-math.inf, camera_id, Detections.of(0))
        self._held_s = deque[float]()  # the times of its frames that may not be committed yet
        self.frames, self.refused = 0, Counter[str]()
        self._refused_s: dict[str, float] = {}
        self._interval_s = self._delay_s = 0.0

    def refuse(self, reason: str, now_s: float, count: int = 1) -> None:
        self.refused[reason] += count
        self._refused_s[reason] = now_s

    def is_over_rate(self, committed_s: float) -> bool:
        while self._held_s and self._held_s[0] < committed_s:
            self._held_s.popleft()
        return len(self._held_s) >= MAX_HELD

    def accept(self, frame: Frame, now_s: float) -> None:
        self._held_s.append(time_s := frame.time_s)
        if time_s == self.newest.time_s:  # another part of it
            self.newest = frame._replace(detections=Detections.joined([self.newest.detections, frame.detections]))
            return
        self.frames += 1
        self._delay_s += max(SMOOTHING, 1 / self.frames) * (now_s - time_s - self._delay_s)
        if (interval_s := time_s - self.newest.time_s) > 0:
            if interval_s < 5 * SILENT_S:
                self._interval_s += (SMOOTHING if self._interval_s else 1) * (interval_s - self._interval_s)
            self.newest = frame

    def judge(self) -> None:
        self.watch.judge(self._interval_s)

    def state(self, now_s: float) -> shapes.NodeState:
        if self.heard_s == -math.inf:
            return "waiting"
        if self.status and self.status.ended:
            return "ended"
        return "silent" if now_s - self.heard_s > SILENT_S else "live"

    def warnings(self, now_s: float, model: str | None, alignment: Alignment, partner: str | None) -> dict[str, str]:
        """Its current faults by topic. A topic stays the same while the figures in its text change."""
        status = self.status or UNKNOWN
        warnings = {reason: ADVICE[reason] for reason, when in self._refused_s.items() if now_s - when < RECENT_S}
        if self.state(now_s) in ("live", "ended"):
            if status.warnings:  # the node knows its own faults better than the server does
                warnings |= {text: text for text in status.warnings}
            elif finding := self.watch.finding:
                warnings[finding.topic] = finding.text
        if status.model and status.model != model:
            fix = "copy the server's model to it" if model else "start the server with the same --model"
            warnings[f"model {status.model}"] = f"it runs model {status.model}, the server {model or 'none'}; {fix}"
        return warnings | alignment.warnings(partner, since_s=now_s - RECENT_S)

    def describe(self, now_s: float, alignment: Alignment, partner: str | None, warnings: list[str]) -> shapes.Node:
        status, state = self.status or UNKNOWN, self.state(now_s)
        flowing = state == "live" and now_s - self.newest.time_s < self._delay_s + SILENT_S + self._interval_s
        return {
            "camera": self.camera,
            "state": state,
            "rate": 1 / self._interval_s if flowing and self._interval_s else 0.0,
            "delay": self._delay_s if flowing else None,
            "clock_offset": status.clock_offset_s,
            "round_trip": status.round_trip_s,
            "runtime": status.runtime,
            "model": status.model,
            "frames": self.frames,
            "lost": self.sequence.lost,
            "refused": dict(self.refused),
            "counters": status.counters,
            "bias": alignment.offset_m,
            "knocked": alignment.knocked,
            "knocked_with": partner,
            "warnings": warnings,
        }


def clocks_agree(nodes: Iterable[NodeRecord], now_s: float) -> bool | None:
    """Whether most of the live nodes on other machines have the server's time on their own. None if none tells."""
    statuses = [node.status for node in nodes if node.status and node.state(now_s) == "live"]
    offsets_s = [status.clock_offset_s for status in statuses if status.machine not in ("", machine_id())]
    votes = [abs(offset_s) < SAME_DATE_S for offset_s in offsets_s if offset_s is not None]
    return 2 * sum(votes) > len(votes) if votes else None
