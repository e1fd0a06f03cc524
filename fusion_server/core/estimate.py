"""A track's state and existence, given the views of the open round."""

from __future__ import annotations

import math

from fusion_server.core.jit import Record, kernel
from fusion_server.core.kalman import Gaussian, predict, update
from fusion_server.core.matrix import scaled
from fusion_server.core.state import State, gaussian, mat, vec


@kernel
def filtered(state: State, index: int) -> tuple[Gaussian, float, float, float]:
    """Filter a track's views in time order. Returns the state, its time, the odds, and when it was last seen."""
    head, track, views = state.head[0], state.tracks[index], state.views[index]
    estimate, time, odds, seen = gaussian(track), head.time, track.odds, track.seen
    pending = 0  # a bit for each view to apply
    for slot in range(track.views if head.frames else 0):
        if views[slot].round == head.round:
            odds *= views[slot].evidence
            pending |= (views[slot].weight > 0) << slot
    while pending:
        first = -1
        for slot in range(track.views):
            if pending >> slot & 1 and (first < 0 or views[slot].time < views[first].time):
                first = slot
        pending ^= 1 << first
        view = views[first]
        if view.time > time:
            estimate, time = predict(estimate, view.time - time, track.q), view.time
        estimate = update(estimate, vec(view.z), scaled(mat(view.R), state.kinds[track.kind].scale / view.weight))
        if view.weight > 0.5:
            seen = max(seen, view.time)
    return estimate, time, odds, seen


@kernel
def aged(head: Record, odds: float, seen: float, start: float, end: float) -> float:
    """The odds of existence at `end`, from those at `start`. With no evidence they are even `coast_s` after `seen`."""
    before, after = max(start - seen, 0.0) / head.coast_s, max(end - seen, 0.0) / head.coast_s
    existence = odds / (1 + odds) * math.exp(-math.log(2) * (after**4 - before**4))
    return existence / (1 - existence + 1e-12)
