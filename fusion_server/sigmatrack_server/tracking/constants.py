"""Every number that the tracker assumes, with its unit and its reason. One set holds for all sites.

`Priors` are those that `benchmarks/tune.py` searches. The rest are fixed. Speeds are for an object of a person's size,
and grow with the object's length. NIS is a normalised innovation squared, y' S^-1 y, and "lengths" are the object's
own. A number without a unit is a probability, a share or a factor.
"""

from __future__ import annotations

from typing import NamedTuple


class Priors(NamedTuple):
    # Detection. Each camera learns its own rates and its own clutter, place by place.
    covered_detection: float = 0.28  # that a camera reports an object that is wholly behind another
    missed_again: float = 0.25  # the share by which a miss lowers the chance of a detection in the next frame
    clutter: float = 0.00045  # false detections of score 1, per m^2 and frame, that are expected in any case
    doubtful_clutter: float = 0.035  # and how many more for each unit of odds against the score
    duplicate: float = 0.14  # that an object gives a second detection
    off_centre: float = 0.042  # that a detection is just somewhere on the object, whatever its covariance says
    cut: float = 0.031  # that it lies well behind the object, as when something hides its lower part
    cut_range: float = 0.27  # by what share of its range it then does, for a camera as high as the object
    # Existence
    birth: float = 0.0007  # new objects per m^2 and second
    independent_s: float = 0.095  # a camera's frames this far apart are independent evidence
    lifetime_s: float = 100.0  # for which an object is expected to stay, until some have left
    strong_score: float = 0.83  # of its camera's mean score, that confirms a track which stands still
    # Motion
    speed_m_s: float = 0.72  # deviation of a new object's velocity
    acceleration_m2_s3: float = 0.075  # the acceleration noise from which learning starts
    adaptation: float = 0.3  # how much a run of like innovations raises a track's acceleration noise
    adaptation_s: float = 9.2  # how long that lasts
    most_adaptation: float = 12.0  # and the most that it raises it by
    manoeuvres_per_s: float = 0.03  # sudden changes of velocity
    manoeuvre_m_s: float = 2.0  # their deviation
    # Measurement errors
    inflation: float = 1.1  # variances are taken as this many times what innovations show, as gates hide the largest
    least_scale: float = 0.55  # errors are taken to be at least this share of the variance that detections state
    bias_lengths: float = 0.29  # the deviation of a camera's steady shift
    bias_rad: float = 0.007  # and of its turn and its tilt
    bias_leak: float = 0.18  # one over the number of independent detections that a bias can rest on
    # Recovery
    wander_m2_s: float = 0.03  # by which a dormant track's position spreads


# Probabilities that decide
LIKELY = 0.5  # likelier than not: above it a measurement counts as a detection, and a track as in view
SURE = 0.9  # only an association above it teaches the tracker, since a wrong one would teach it wrongly
UNEXPECTED = 0.1  # the chance of what there is no reason to expect, such as a detection from a camera that looks away
NEGLIGIBLE = 0.02  # below it a hypothesis is not worth the time or the slot, and a track is given up

# Times
SCAN_S = 0.11  # the longest that a scan stays open: just over a frame at 10 fps
LATE_S = 0.25  # the live view meets older frames out of order: they refine tracks, but start and end none
RECENT_S = 0.55  # what a camera said so lately still holds: just over a frame at 2 fps
SILENT_S = 1.1  # a scan doesn't wait for a camera that was silent this long: just over a frame at 1 fps
LASTING_S = 2.0  # what holds for this long is no accident: a rest, a dispute, or the error of one view of a thing

# Kinds
PERSON_LENGTH_M = 0.5  # the size that the priors' speeds and densities are for
SPEED_EXPONENT = 0.75  # speed grows as length to this power, which makes a car five times as fast as a person
BODY_DEVIATION_LENGTHS = 0.25  # about its centre, of points that are spread evenly over a body
APART_WIDTHS = 0.6  # two objects' centres are never closer
SIMILAR_SIZE = 2.1  # a detector may confuse two kinds if their sizes differ by no greater factor in any direction

# Errors
DEGREES_OF_FREEDOM = 6.0  # of the Student's t that they follow; `matrix.student_density` has its power written out
ELLIPSE_NIS = 6.0  # the 95% ellipse, beyond which a detection disagrees
OUTLIER_NIS = 9.0  # three deviations, beyond which it loses weight
MERGE_POWER = 3  # of the association probabilities in a merge, so that near tracks don't coalesce

# Learning
PRIOR_SAMPLES = 10.0  # how many samples a starting value is worth
MEMORY = 1000.0  # samples, after which an old one is forgotten
SHORT_MEMORY = 100.0  # and for what may soon change: a track's kind, and what is in one place
LEARNED_RANGE = 100.0  # the most that learning multiplies a variance by; for a kind's acceleration, its square
PLACE_LENGTHS = 3.0  # the side of a cell in a camera's map of places
UNCHARTED = 0.4  # that nothing stands between a camera and a place in its picture where it has seen nothing
SMALLEST_PX = 40.0  # a camera is expected to detect what is at least so large in its picture

# A track's end
COAST_FRAMES = 2.5  # a track outlasts at least so many of its cameras' intervals, so one miss never ends it
COAST_POWER = 4  # of the Weibull survival while unseen: flat at first, and then steep
RESTING_RECOVERY = 10.0  # a thing that stood still can be recovered so many times longer

# One object
FIRST_SPEED_M_S = 1.0  # the deviation of the first velocity, as in Samplawski et al.
