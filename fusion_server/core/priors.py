"""What the tracker believes about every site. `benchmarks/tune.py` searches these on the development sets.

Speeds are for an object of a person's size, and grow with the object's length.
"""

from __future__ import annotations

from typing import NamedTuple


class Priors(NamedTuple):
    # Detection
    detection: float = 0.994  # that a camera reports an object in plain view, if nothing blocks it
    hidden: float = 0.02  # that something unknown, such as furniture, does; each camera learns its own
    least_hidden: float = 0.0055  # but never below this
    hidden_s: float = 0.1  # how long that lasts
    occlusion: float = 0.8  # that an object wholly behind another is missed; each camera learns its own
    clutter: float = 0.0008  # false detections of score 1, per m^2 and frame
    doubt: float = 0.05  # and how many more for each unit of odds against the score
    duplicate: float = 0.11  # that an object gives a second detection
    # Existence
    birth: float = 4e-05  # new objects per m^2 and frame, before any have been seen to appear
    evidence_s: float = 0.13  # a camera's frames this far apart are independent evidence
    most_certain: float = 8.9  # log odds
    # Habits
    cell: float = 10.0  # the side of the map's cells, in object lengths
    habit_birth: float = 0.45  # the trust in the births that were counted
    habit_death: float = 0.6  # and in the deaths
    habit_doubt: float = 2.0  # how many births `speed` is worth
    # Motion
    speed: float = 0.5  # deviation of a new object's velocity, m/s
    persistence: float = 1.5  # how much a run of like innovations raises the kind's acceleration noise
    manoeuvre: float = 0.23  # and the one track's
    manoeuvre_s: float = 6.0  # how long the latter lasts
    swerves: float = 0.05  # sudden changes of velocity a second
    swerve: float = 1.3  # their deviation, m/s
    # Observations
    caution: float = 1.4  # association takes their errors as this many times what cameras' disagreement shows
    least_scale: float = 0.41  # and as at least this share of what they state
    lasting: float = 1.1  # the persistent share of an error, over the correlation that is seen of it
    outlier: float = 9.0  # squared deviations beyond which one loses weight
    spread: float = 2.2  # the weight of the scatter between detections that could each be a track's
    # Bias, as prior deviations
    bias_shift: float = 0.1  # object lengths
    bias_along: float = 0.85  # object lengths, along the line of sight
    bias_angle: float = 0.012  # radians
    bias_leak: float = 0.05  # one over the number of independent observations that it rests on
    bias_memory: float = 500.0  # observations
    # Recovery
    wander: float = 0.02  # m^2/s by which a lost object's position spreads
    carry_s: float = 3.0  # how long it is taken to keep its velocity
    recovery: float = 0.01  # the density per m^2 that a new track must reach there to be the same object
