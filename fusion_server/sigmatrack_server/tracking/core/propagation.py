"""Association probabilities by loopy belief propagation (Williams and Lau, 2014).

A track makes at most one detection a frame, and a detection comes from at most one track. The result is exact where
the hypotheses form no loop, and close to it where they do.
"""

from __future__ import annotations

from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.constants import NEGLIGIBLE, UNEXPECTED
from sigmatrack_server.tracking.core.layout import Rows
from sigmatrack_server.tracking.core.state import Candidate, Detection, Hypothesis
from sigmatrack_server.tracking.limits import MAX_ITERATIONS


@kernel
def _weigh(candidate: Candidate, hypotheses: Rows[Hypothesis]) -> None:
    """w = r P_D g / (1 - r P_D), for the existence r and the likelihood g (Musicki and Evans, 2004).

    Where P_D multiplies g, here and below, it is at least UNEXPECTED, so that a camera can report a track anywhere.
    """
    odds = candidate.existence * max(candidate.detectable, UNEXPECTED)
    odds /= 1 - candidate.existence * candidate.detectable
    for place in range(candidate.hypothesis_count):
        hypotheses[place].weight, hypotheses[place].track_message = odds * hypotheses[place].likelihood, 0.0


@kernel
def _exchange(candidate: Candidate, hypotheses: Rows[Hypothesis], detections: Rows[Detection]) -> bool:
    """Take the messages to one track i and send its own. Returns whether those hardly changed.

    From detection j:  nu_ji = 1 / (clutter_j + birth_j + sum of mu_kj over the other tracks k)
    To detection j:    mu_ij = w_ij / (1 + sum of w_ik nu_ki over the other detections k)
    """
    total, settled = 1.0, True
    for place in range(candidate.hypothesis_count):
        hypothesis = hypotheses[place]
        detection = detections[hypothesis.detection]
        hypothesis.detection_message = 1 / (detection.clutter + max(detection.messages - hypothesis.track_message, 0.0))
        total += hypothesis.weight * hypothesis.detection_message
    for place in range(candidate.hypothesis_count):
        hypothesis = hypotheses[place]
        detection = detections[hypothesis.detection]
        without_it = max(total - hypothesis.weight * hypothesis.detection_message, 1.0)
        change = hypothesis.weight / without_it - hypothesis.track_message
        detection.messages += change
        hypothesis.track_message += change
        settled &= abs(change) < NEGLIGIBLE * (detection.clutter + detection.messages)
    return settled


@kernel
def propagate(
    candidates: Rows[Candidate], hypotheses: Rows[Rows[Hypothesis]], candidate_count: int, detections: Rows[Detection]
) -> None:
    """Pass messages until they settle. Each detection's `messages` must start as its weight as a new object."""
    for index in range(candidate_count):
        _weigh(candidates[index], hypotheses[index])
    for iteration in range(MAX_ITERATIONS):
        settled = iteration > 0
        for index in range(candidate_count):
            settled &= _exchange(candidates[index], hypotheses[index], detections)
        if settled:
            break


@kernel
def marginals(candidate: Candidate, hypotheses: Rows[Hypothesis]) -> tuple[float, float]:
    """Set the association probabilities. Returns their sum, and the likelihood ratio L for the track's existence.

    L = 1 - P_D + sum of P_D g_j nu_j, and the probability of detection j is P_D g_j nu_j / L.
    """
    detectable, detected = max(candidate.detectable, UNEXPECTED), 0.0
    for place in range(candidate.hypothesis_count):
        hypothesis = hypotheses[place]
        hypothesis.probability = detectable * hypothesis.likelihood * hypothesis.detection_message
        detected += hypothesis.probability
    ratio = 1 - candidate.detectable + detected
    for place in range(candidate.hypothesis_count):
        hypotheses[place].probability /= ratio
    return detected / ratio, ratio
