"""What the tracker believes about every site. `benchmarks/tune.py` searches these on the development sets."""

from __future__ import annotations

from typing import NamedTuple


class Priors(NamedTuple):
    # Detection
    detection: float = 0.97  # that a camera reports an object in plain view
    occlusion: float = 0.8  # the share of that lost when a nearer object covers it whole
    hidden: float = 0.05  # that something unknown, such as furniture, blocks a view
    hidden_s: float = 1.0  # how long that lasts
    clutter: float = 0.01  # false detections of score 1, per m^2 and frame
    doubt: float = 0.1  # and how many more for each unit of odds against the score
    duplicate: float = 0.05  # that an object gives a second detection
    # Existence
    birth: float = 0.002  # new objects per m^2 and frame
    evidence_s: float = 0.25  # a camera's frames this far apart are independent evidence
    most_evidence: float = 3.0  # log odds that one such frame can give
    most_certain: float = 7.0  # log odds
    # Motion
    speed: float = 1.0  # deviation of a new object's velocity in m/s, at a person's size
    manoeuvre: float = 0.1  # how fast a run of like innovations raises one track's acceleration noise
    manoeuvre_s: float = 1.0  # how long that lasts
    # Association
    outlier: float = 8.0  # squared deviations beyond which an observation loses weight
    passes: float = 2.0  # over a round's frames, after the first
    sharpness: float = 1.0
    spread: float = 1.0
    ambiguity: float = 1.0
    # Recovery
    wander: float = 0.5  # m^2/s by which a lost object's position spreads
    carry_s: float = 1.0  # how long it is taken to keep its velocity
    recovery: float = 0.01  # the density per m^2 that a new track must reach there to be the same object
    recovery_unseen: float = 0.01
    spill: float = 0.25
    cell: float = 3.0
    habit_birth: float = 0.3
    habit_death: float = 0.5
    habit_doubt: float = 1.0
    least_misses: float = 0.003
    bias_shift: float = 0.1
    bias_angle: float = 0.004
    bias_along: float = 0.4
    bias_memory: float = 1000.0
    bias_leak: float = 0.02
    caution: float = 2.0
    lose: float = -4.0
    rate: float = 1.0
    min_white: float = 5.0
    min_scale: float = 0.8
