"""What the tracker believes about every site. `benchmarks/tune.py` searches these on the development sets.

Speeds are for an object of a person's size, and grow with the object's length.
"""

from __future__ import annotations

from typing import NamedTuple


class Priors(NamedTuple):
    # Detection
    detection: float = 0.998  # that a camera reports an object in plain view, if nothing blocks it
    hidden: float = 0.0327  # that something unknown, such as furniture, does; each camera learns its own
    least_hidden: float = 0.00923  # but never below this
    hidden_s: float = 0.136  # how long that lasts
    occlusion: float = 0.439  # that an object wholly behind another is missed; each camera learns its own
    clutter: float = 0.000628  # false detections of score 1, per m^2 and frame
    doubt: float = 0.142  # and how many more for each unit of odds against the score
    duplicate: float = 0.158  # that an object gives a second detection
    # Existence
    birth: float = 1.28e-05  # new objects per m^2 and frame, before any have been seen to appear
    evidence_s: float = 0.0991  # a camera's frames this far apart are independent evidence
    most_certain: float = 7.76  # log odds
    # Habits
    cell: float = 8.62  # the side of the map's cells, in object lengths
    habit_birth: float = 0.239  # the trust in the births that were counted
    habit_death: float = 6.27  # and in the deaths
    habit_doubt: float = 1.69  # how many births `speed` is worth
    # Motion
    speed: float = 0.445  # deviation of a new object's velocity, m/s
    persistence: float = 1.98  # how much a run of like innovations raises the kind's acceleration noise
    manoeuvre: float = 0.117  # and the one track's
    manoeuvre_s: float = 4.1  # how long the latter lasts
    swerves: float = 0.0121  # sudden changes of velocity a second
    swerve: float = 1.93  # their deviation, m/s
    # Observations
    caution: float = 1.25  # association takes their errors as this many times what cameras' disagreement shows
    least_scale: float = 0.265  # and as at least this share of what they state
    spread: float = 1.98  # the weight of the scatter between detections that could each be a track's
    # Bias, as prior deviations
    bias_shift: float = 0.333  # object lengths
    bias_along: float = 0.507  # object lengths, along the line of sight
    bias_angle: float = 0.013  # radians
    bias_leak: float = 0.1  # one over the number of independent observations that it rests on
    bias_memory: float = 1460.0  # observations
    # Recovery
    wander: float = 0.0216  # m^2/s by which a lost object's position spreads
    carry_s: float = 12.4  # how long it is taken to keep its velocity
    recovery: float = 0.00423  # the density per m^2 that a new track must reach there to be the same object
