"""What the tracker believes about every site. `benchmarks/tune.py` searches these on the development sets."""

from __future__ import annotations

from typing import NamedTuple


class Priors(NamedTuple):
    # Detection
    detection: float = 0.994  # that a camera reports an object in plain view
    occlusion: float = 0.809  # the share of that lost when a nearer object covers it whole
    hidden: float = 0.0106  # that something unknown, such as furniture, blocks a view
    hidden_s: float = 0.0512  # how long that lasts
    clutter: float = 0.000796  # false detections of score 1, per m^2 and frame
    doubt: float = 0.0487  # and how many more for each unit of odds against the score
    duplicate: float = 0.109  # that an object gives a second detection
    # Existence
    birth: float = 3.77e-05  # new objects per m^2 and frame
    evidence_s: float = 0.122  # a camera's frames this far apart are independent evidence
    most_evidence: float = 23.2  # log odds that one such frame can give
    most_certain: float = 8.86  # log odds
    # Motion
    speed: float = 0.367  # deviation of a new object's velocity in m/s, at a person's size
    manoeuvre: float = 0.229  # how fast a run of like innovations raises one track's acceleration noise
    manoeuvre_s: float = 10.1  # how long that lasts
    # Association
    outlier: float = 8.85  # squared deviations beyond which an observation loses weight
    passes: float = 2.0  # over a round's frames, after the first
    sharpness: float = 3.11
    spread: float = 2.2
    ambiguity: float = 1.18
    # Recovery
    wander: float = 0.0682  # m^2/s by which a lost object's position spreads
    carry_s: float = 3.12  # how long it is taken to keep its velocity
    recovery: float = 0.00968  # the density per m^2 that a new track must reach there to be the same object
    recovery_unseen: float = 0.01
    spill: float = 0.167
    cell: float = 26.0
    habit_birth: float = 0.446
    habit_death: float = 0.594
    habit_doubt: float = 2.15
    least_misses: float = 0.00553
    bias_shift: float = 0.105
    bias_angle: float = 0.0301
    bias_along: float = 0.877
    bias_memory: float = 464.0
    bias_leak: float = 0.0471
    caution: float = 1.41
    lose: float = -4.0
    rate: float = 1.0
    min_white: float = 0.947
    min_scale: float = 0.412
