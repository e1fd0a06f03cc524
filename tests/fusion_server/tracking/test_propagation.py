"""Belief propagation against the exact marginals, which come from listing every joint event."""

import itertools

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sigmatrack_server.tracking.compiler import OPTIONS
from sigmatrack_server.tracking.constants import NEGLIGIBLE
from sigmatrack_server.tracking.core.layout import zeros
from sigmatrack_server.tracking.core.propagation import marginals, propagate
from sigmatrack_server.tracking.core.state import Candidate, Detection, Hypothesis
from sigmatrack_server.tracking.limits import MAX_HYPOTHESES

ABSENT, MISSED = -2, -1


@numba.njit(**OPTIONS)
def solve(candidates, hypotheses, detections, ratios):
    propagate(candidates, hypotheses, len(candidates), detections)
    for index in range(len(candidates)):
        ratios[index] = marginals(candidates[index], hypotheses[index])[1]


def propagated(existence, detectable, likelihoods, clutter, birth):
    """The probability that each track made each detection, and that each exists."""
    tracks, count = likelihoods.shape
    candidates, hypotheses = zeros(Candidate, tracks), zeros(Hypothesis, tracks, MAX_HYPOTHESES)
    detections, ratios = zeros(Detection, count), np.zeros(tracks)
    candidates["existence"], candidates["detectable"] = existence, detectable
    detections["clutter"], detections["messages"] = clutter, birth
    gated = [np.flatnonzero(row) for row in likelihoods]
    for track, columns in enumerate(gated):
        candidates["hypothesis_count"][track] = len(columns)
        hypotheses["detection"][track, : len(columns)] = columns
        hypotheses["likelihood"][track, : len(columns)] = likelihoods[track, columns]
    solve(candidates, hypotheses, detections, ratios)
    exists = existence * ratios / (1 - existence + existence * ratios)
    made = np.zeros_like(likelihoods)
    for track, columns in enumerate(gated):
        made[track, columns] = exists[track] * hypotheses["probability"][track, : len(columns)]
    return made, exists


def enumerated(existence, detectable, likelihoods, clutter, birth):
    tracks, count = likelihoods.shape
    made, exists, total = np.zeros_like(likelihoods), np.zeros(tracks), 0.0
    for event in map(np.array, itertools.product([ABSENT, MISSED, *range(count)], repeat=tracks)):
        rows = np.flatnonzero(event >= 0)
        if len(set(event[rows])) < len(rows):
            continue
        factors = np.where(event == ABSENT, 1 - existence, existence * (1 - detectable))
        factors[rows] = existence[rows] * detectable[rows] * likelihoods[rows, event[rows]]
        weight = factors.prod() * np.delete(clutter + birth, event[rows]).prod()
        total, exists = total + weight, exists + weight * (event != ABSENT)
        made[rows, event[rows]] += weight
    return made / total, exists / total


def problem(seed, gate):
    rng, (tracks, count) = np.random.default_rng(seed), gate.shape
    likelihoods = gate * 10 ** rng.uniform(-2, 1, gate.shape)
    densities = 10 ** rng.uniform(-3, 0, (2, count))
    return rng.uniform(0.05, 0.999, tracks), rng.uniform(0.2, 0.99, tracks), likelihoods, *densities


def worst_error(case):
    return max(np.abs(ours - exact).max() for ours, exact in zip(propagated(*case), enumerated(*case)))


@pytest.mark.parametrize(
    "gate", [np.ones((1, 4)), np.ones((4, 1)), np.eye(3)], ids=["one track", "one detection", "apart"]
)
@given(seed=st.integers(0, 2**32))
def test_it_is_exact_where_tracks_compete_for_one_detection_at_most(gate, seed):
    assert worst_error(problem(seed, gate)) < 1e-9


def test_on_a_chain_it_is_exact_as_far_as_it_lets_its_messages_settle():
    errors = [worst_error(problem(seed, np.eye(3, 4) + np.eye(3, 4, 1))) for seed in range(100)]
    assert max(errors) < NEGLIGIBLE


def test_with_loops_it_is_close():
    """Belief propagation is known to lean towards the likeliest joint event, by most where two events nearly tie."""
    cases = [problem(seed, np.ones((3, 3))) for seed in range(100)]
    errors = [worst_error(case) for case in cases]
    assert np.median(errors) < 0.06
    assert max(errors) < 0.35
    for case in cases:
        ours, exact = propagated(*case)[0], enumerated(*case)[0]
        assert (ours[exact > 0.8] > 0.75).all()
        assert ours.sum(axis=0).max() < 1 + 2 * NEGLIGIBLE
