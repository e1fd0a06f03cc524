"""What goes into the tracker, and what comes out."""

from __future__ import annotations

import math
from typing import NamedTuple

from sigmatrack_common.observations import Array
from sigmatrack_server.tracking.limits import MAX_MEASUREMENTS
from sigmatrack_server.tracking.table import Column, Table

NO_CAMERA = -1


class Detections(Table):
    """Observations that were admitted, so that each is possible."""

    __slots__ = ()
    mean_m = Column(float, (2,))
    covariance_m2 = Column(float, (2, 2))
    score = Column(float, default=1.0)  # the detector's probability that it is an object
    kind = Column(int)  # index into the site's kinds


class Frame(NamedTuple):
    """What one camera saw at one time. Frames sort by time and camera; parts of one frame share both."""

    time_s: float  # when it was captured
    camera: int  # its id in `Cameras`
    detections: Detections


class Tracks(Table):
    """The tracks of one instant that are likelier than not to exist."""

    __slots__ = ()
    id = Column(int)  # below 2^53, and never used twice
    kind = Column(int)  # index into the site's kinds
    existence = Column(float, default=1.0)  # the probability that the object is there
    position_m = Column(float, (2,))
    velocity_m_s = Column(float, (2,))
    covariance_m2 = Column(float, (2, 2))  # of the position
    cameras = Column("i4", (MAX_MEASUREMENTS,), default=NO_CAMERA)  # ids of those that have just seen it, padded

    @property
    def supported(self) -> Array:
        """Whether any camera has just seen each."""
        return (self.cameras != NO_CAMERA).any(axis=1)


class Ghost(NamedTuple):
    """Something that one camera keeps reporting where others see nothing."""

    time_s: float  # when it last did
    position_m: tuple[float, float]


class Alignment(NamedTuple):
    """How one camera agrees with the others."""

    offset_m: tuple[float, float]  # the recent mean of its detections minus the other cameras'
    knocked: bool  # whether that offset is large and has lasted
    partner: int | None  # the camera that is flagged with it, if nobody can say which of the two moved
    frozen: bool = False  # whether it repeats one frame, while the others disagree with it
    ghost: Ghost | None = None  # its latest

    def warnings(self, partner: str | None, since_s: float) -> dict[str, str]:
        """For the user, by topic. `partner` is that camera's name, and a ghost from before `since_s` is forgotten."""
        if self.frozen:
            return {"frozen": "its detections stand still while others move; check whether its picture has frozen"}
        if self.knocked:
            who, metres = f"it or {partner}" if partner else "it", math.hypot(*self.offset_m)
            return {f"{who} moved": f"{metres:.2f} m off the other cameras: {who} has moved; calibrate again"}
        if self.ghost and self.ghost.time_s > since_s:
            where = "({:.1f}, {:.1f})".format(*self.ghost.position_m)
            fix = "if it is a picture, cover it with an `ignore` polygon; a real thing gets its track when it moves"
            return {"ghost": f"it reports something at {where} that the other cameras don't see; {fix}"}
        return {}
