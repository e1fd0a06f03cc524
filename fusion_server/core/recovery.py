"""Naming new tracks: one that appears where another was lost takes over its id."""

from __future__ import annotations

import math

from fusion_server.core.jit import Record, kernel
from fusion_server.core.matrix import add, determinant, eye, mahalanobis, moved
from fusion_server.core.state import State, mat, vec


@kernel
def _likeness(state: State, old: Record, new: Record) -> float:
    """The density of `new`'s position, if it is the object that `old` followed."""
    head, kind = state.head[0], state.kinds[new.kind]
    gap = new.seen - old.seen
    carried = head.carry_s * (1 - math.exp(-gap / head.carry_s))
    y = moved(vec(new.p), moved(vec(old.last_p), vec(old.last_v), carried), -1.0)
    S = add(add(mat(new.A), mat(old.fused)), eye(head.wander * kind.speed**2 * gap + kind.length**2 / 4))
    return math.exp(-mahalanobis(y, S) / 2) / (2 * math.pi * math.sqrt(determinant(S)))


@kernel
def name_tracks(state: State) -> None:
    """Settle the id of each track that has just become likelier than not."""
    head, tracks, missing = state.head[0], state.tracks, state.found
    count = 0
    for index in range(head.tracks):
        missing[count] = index
        count += tracks[index].named and tracks[index].seen < head.time
    for index in range(head.tracks):
        new = tracks[index]
        if new.named or new.odds < 1:
            continue
        new.named, best, likeness = 1, -1, 1.0
        for slot in range(count):
            old = tracks[missing[slot]]
            if old.named and old.kind == new.kind and old.seen < new.born + head.evidence_s:
                value = _likeness(state, old, new) / head.recovery
                if value > likeness:
                    best, likeness = missing[slot], value
        if best >= 0:
            new.id, new.noted = tracks[best].id, 1
            tracks[best].named, tracks[best].odds, tracks[best].lost = 0, 0.0, 1
