"""What the tracker learns of a site's noise while it runs, without truth."""

from __future__ import annotations

import math

from fusion_server.core.jit import Record, kernel
from fusion_server.core.matrix import (
    ZERO,
    Mat,
    Vec,
    add,
    apply,
    determinant,
    dot,
    inverse,
    moved,
    product,
    scaled,
    trace,
)
from fusion_server.core.state import State, mat, put_mat, put_vec, vec

MEMORY = 3000.0  # samples


@kernel
def _whitened(v: Vec, covariance: Mat) -> Vec:
    """covariance^(-1/2) v"""
    root = math.sqrt(determinant(covariance))
    half = covariance[0] + root, covariance[1], covariance[2], covariance[3] + root
    return apply(scaled(inverse(half), math.sqrt(trace(covariance) + 2 * root)), v)


@kernel
def _clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@kernel
def learn(state: State, index: int) -> None:
    """Take in one track's views of the round that is closing, before they are filtered."""
    head, track = state.head[0], state.tracks[index]
    kind = state.kinds[track.kind]
    information, pull, squares, cameras, delay, certain = ZERO, (0.0, 0.0), 0.0, 0.0, 0.0, True
    for slot in range(track.views):
        view = state.views[index, slot]
        if view.round == head.round and view.weight > 0.5:
            W = mat(view.W)
            information, pull = add(information, W), moved(pull, vec(view.pull), 1.0)
            squares += dot(vec(view.pull), apply(inverse(W), vec(view.pull)))
            cameras, delay = cameras + 1, delay + max(view.time - head.time, 0.0)
            certain &= view.weight > 0.9 and view.time >= head.time
    previous = vec(track.innovation)
    put_vec(track.innovation, (0.0, 0.0))
    if cameras == 0:
        return
    fused = scaled(inverse(information), 1 / kind.scale)
    put_mat(track.fused, fused)
    if track.founder >= 0:
        return
    y, dt = apply(inverse(information), pull), delay / cameras
    A = add(mat(track.A), add(scaled(mat(track.B), 2 * dt), scaled(mat(track.C), dt * dt)))
    u = _whitened(y, add((A[0], (A[1] + A[2]) / 2, (A[1] + A[2]) / 2, A[3]), scaled(fused, kind.scale)))
    put_vec(track.innovation, u)
    size, persistence = min(dot(u, u) / 2, 8.0) - 1, _clip(dot(u, previous) / 2, -6.0, 6.0)
    track.agility = _clip(track.agility + head.manoeuvre * persistence, 0.0, 5.0)
    if not (head.learn and track.named and certain):
        return
    kind.motion_samples = min(kind.motion_samples + 1, MEMORY)
    rate = head.rate * 3 / (30 + kind.motion_samples)
    kind.acceleration *= math.exp(rate * (size + head.min_white * persistence))
    kind.acceleration = _clip(kind.acceleration, 1e-3 * kind.speed**2, 1e3 * kind.speed**2)
    kind.white += (size + 1 - kind.white) / (10 + kind.motion_samples)
    if cameras > 1:
        expected = 2 * (cameras - 1)
        for slot in range(track.views):
            view = state.views[index, slot]
            if view.round == head.round and view.weight > 0.5:
                expected += trace(product(mat(view.W), mat(track.C))) * (view.time - head.time - dt) ** 2
        kind.scale_samples = min(kind.scale_samples + 1, MEMORY)
        disagreement = (squares - dot(y, pull)) / expected
        kind.scale *= math.exp(head.rate * (min(disagreement * head.caution, 8.0) - 1) / (30 + kind.scale_samples))
        kind.scale = _clip(kind.scale, head.min_scale, 25.0)
    kind.persistent = max(0.0, max(kind.scale / head.caution, 1.0) - kind.white * kind.scale)
