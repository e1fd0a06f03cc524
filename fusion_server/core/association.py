"""Which track made which detection of one frame.

The probabilities come from belief propagation over the pairs that pass a gate (Williams and Lau, 2014), under
the rule that a track makes at most one detection a frame. What a frame says of a track is kept as a view, apart
from the track's state, so that it can be decided again once the round's other frames are in.
"""

from __future__ import annotations

import math

from fusion_server.core import grid
from fusion_server.core.bias import audit
from fusion_server.core.candidates import UNEXPECTED, gather
from fusion_server.core.habits import birth_velocity
from fusion_server.core.jit import Record, kernel
from fusion_server.core.matrix import (
    ZERO,
    Mat,
    Vec,
    add,
    apply,
    determinant,
    eye,
    inverse,
    mahalanobis,
    moved,
    outer,
    scaled,
    trace,
)
from fusion_server.core.state import MAX_CANDIDATES, State, mat, put_gaussian, put_mat, put_vec, vec

GATE = 40.0  # squared deviations
MAX_ITERATIONS = 20
LATE_S = 0.25  # the live view meets such frames out of order: they refine tracks, but start and end none


@kernel
def _density(distance: float, covariance: Mat) -> float:
    """Student's t with six degrees of freedom, whose tails keep a track through a sharp turn."""
    tail = 1 / (1 + distance / 6)
    return tail * tail * tail * tail / (2 * math.pi * math.sqrt(determinant(covariance)))


@kernel
def _hidden(head: Record, camera: Record, view: Record) -> float:
    """The belief that something unknown blocks a view, relaxed to the time of the camera's frame."""
    return camera.misses + (view.hidden - camera.misses) / (1 + abs(camera.time - view.time) / head.hidden_s)


@kernel
def _link(state: State, number: int, count: int) -> None:
    """Find each candidate's edges, and each detection's density of being false."""
    head, camera, local = state.head[0], state.cameras[number], state.local
    widest = 0.0
    for row in range(camera.count):
        detection = state.detections[camera.first + row]
        local.points[row, 0], local.points[row, 1] = vec(detection.z)
        widest = max(widest, trace(mat(detection.R)) * state.kinds[detection.kind].scale)
        detection.false = head.clutter + head.doubt * (1 - detection.score) / (detection.score + 0.01)
        detection.claimed = 0.0
    grid.build(local, camera.count)
    for index in range(count):
        candidate = state.candidates[index]
        track = state.tracks[candidate.track]
        kind, p, A = state.kinds[track.kind], vec(candidate.p), mat(candidate.A)
        candidate.edges = 0
        if camera.first <= track.founder < camera.first + camera.count:
            continue
        hidden = camera.misses
        if candidate.slot >= 0:
            view = state.views[candidate.track, candidate.slot]
            hidden = view.hidden if view.round == head.round else _hidden(head, camera, view)
        candidate.detectable = (
            head.detection * candidate.visible * (1 - hidden) * (1 - camera.occlusion * candidate.covered)
        )
        chance = candidate.existence * max(candidate.detectable, UNEXPECTED)
        body = eye(kind.length**2 / 16)
        radius = math.sqrt(GATE * (trace(A) + widest + body[0]))
        for slot in range(grid.search(local, grid.around(p, radius), state.found)):
            row = camera.first + state.found[slot]
            detection = state.detections[row]
            y, S = moved(vec(detection.z), p, -1.0), add(A, scaled(mat(detection.R), kind.scale))
            near = mahalanobis(y, add(S, body))
            if near > GATE or detection.kind != track.kind:
                continue
            if track.named:
                detection.false += head.duplicate * candidate.existence * _density(near, add(S, body))
            distance = mahalanobis(y, S)
            density = _density(distance, S)
            place = candidate.edges
            if place == MAX_CANDIDATES:
                place = 0
                for other in range(1, MAX_CANDIDATES):
                    if state.edges[index, other].density < state.edges[index, place].density:
                        place = other
                if state.edges[index, place].density >= density:
                    continue
            else:
                candidate.edges += 1
            edge = state.edges[index, place]
            edge.detection, edge.distance, edge.density = row, distance, density
            edge.weight, edge.claim = chance * density / (1 - candidate.existence * candidate.detectable), 0.0


@kernel
def _support(state: State, number: int, index: int) -> float:
    """The likelihood ratio for a track from the round's frames other than this camera's."""
    ratio = 1.0
    for slot in range(state.tracks[index].views):
        view = state.views[index, slot]
        if view.round == state.head[0].round and view.camera != number:
            ratio *= view.evidence
    return ratio


@kernel
def _propagate(state: State, number: int, count: int) -> None:
    """Pass claims from tracks to detections and offers back, until they settle."""
    camera = state.cameras[number]
    for row in range(camera.first, camera.first + camera.count):
        detection = state.detections[row]
        detection.claimed = detection.birth * (_support(state, number, detection.bore) if detection.bore >= 0 else 1.0)
    for iteration in range(MAX_ITERATIONS):
        change = 0.0
        for index in range(count):
            candidate = state.candidates[index]
            total = 1.0
            for slot in range(candidate.edges):
                edge = state.edges[index, slot]
                detection = state.detections[edge.detection]
                edge.offer = 1 / (detection.false + max(detection.claimed - edge.claim, 0.0))
                total += edge.weight * edge.offer
            for slot in range(candidate.edges):
                edge = state.edges[index, slot]
                claim = edge.weight / max(total - edge.weight * edge.offer, 1.0)
                detection = state.detections[edge.detection]
                detection.claimed += claim - edge.claim
                change = max(change, abs(claim - edge.claim) / (detection.false + detection.claimed))
                edge.claim = claim
        if change < 0.02 and iteration > 0:
            break


@kernel
def _view_for(state: State, number: int, index: int, slot: int, weight: float) -> int:
    """The slot of a track's view from this camera, opened for this round; -1 if all slots say more."""
    head, camera, track = state.head[0], state.cameras[number], state.tracks[index]
    hidden = camera.misses
    if slot >= 0:
        if state.views[index, slot].round == head.round:
            return slot
        hidden = _hidden(head, camera, state.views[index, slot])
    else:
        if track.views < state.views.shape[1]:
            slot = track.views
            track.views += 1
        else:
            oldest = camera.time - LATE_S
            for other in range(track.views):
                view = state.views[index, other]
                if view.seen < oldest and weight > 0.5 and not (view.round == head.round and view.weight > 0.5):
                    slot, oldest = other, view.seen
            if slot < 0:
                return slot
        state.views[index, slot].seen = -math.inf
    view = state.views[index, slot]
    view.camera, view.round, view.time, view.hidden = number, head.round, camera.time, hidden
    return slot


@kernel
def _observe(head: Record, track: Record, view: Record, weight: float, z: Vec, R: Mat, scale: float) -> None:
    view.weight = weight
    dt = view.time - head.time
    if dt < 0:  # out of order: carry the observation forward, since the track can't go back
        z = moved(z, vec(track.v), -dt)
        R = add(R, scaled(add(scaled(mat(track.C), dt * dt), eye(-track.q * dt**3 / 3)), 1 / scale))
    W = scaled(inverse(R), weight / scale) if weight > 0 else ZERO
    put_vec(view.z, z)
    put_mat(view.R, R)
    put_mat(view.W, W)
    put_vec(view.pull, apply(W, moved(z, moved(vec(track.p), vec(track.v), max(dt, 0.0)), -1.0)))


@kernel
def _write_view(state: State, number: int, index: int) -> None:
    """Sum a candidate's edges into one observation, with its weight and its evidence."""
    head, camera, candidate = state.head[0], state.cameras[number], state.candidates[index]
    track = state.tracks[candidate.track]
    chance, found, total, z = max(candidate.detectable, UNEXPECTED), 0.0, 0.0, (0.0, 0.0)
    best = 0.0
    for slot in range(candidate.edges):
        edge = state.edges[index, slot]
        found += chance * edge.density * edge.offer
        best = max(best, edge.density * edge.offer)
    ratio = 1 - candidate.detectable + found
    weight = found / ratio
    for slot in range(candidate.edges):
        edge = state.edges[index, slot]
        edge.share = chance * edge.density * edge.offer / ratio
    if weight < 0.02:
        weight = 0.0
        if candidate.slot < 0 and candidate.detectable < 0.02:
            return
    R = ZERO
    if weight > 0:
        for slot in range(candidate.edges):
            edge = state.edges[index, slot]
            edge.weight = (edge.density * edge.offer / best) ** head.sharpness
            total += edge.weight
            z = moved(z, vec(state.detections[edge.detection].z), edge.weight)
        z = z[0] / total, z[1] / total
        for slot in range(candidate.edges):
            edge = state.edges[index, slot]
            detection = state.detections[edge.detection]
            own = scaled(mat(detection.R), max(1.0, edge.distance / head.outlier))
            R = add(
                R, scaled(add(own, scaled(outer(moved(vec(detection.z), z, -1.0)), head.spread)), edge.weight / total)
            )
    slot = _view_for(state, number, candidate.track, candidate.slot, weight)
    if slot < 0:
        return
    view = state.views[candidate.track, slot]
    _observe(head, track, view, weight**head.ambiguity, z, R, state.kinds[track.kind].scale)
    view.detectable, view.visible, view.covered = candidate.detectable, candidate.visible, candidate.covered
    # One camera's frames in quick succession make the same mistakes, so each counts for less.
    share = min(1.0, camera.interval / head.evidence_s)
    view.evidence = math.exp(share * min(math.log(ratio), head.most_evidence)) if ratio > 1 else ratio
    if camera.time < head.time - LATE_S:
        view.evidence = 1.0


@kernel
def _found_tracks(state: State, number: int) -> None:
    """Start a track at each detection that no track claims, and weigh again those started in an earlier pass."""
    head, camera = state.head[0], state.cameras[number]
    for row in range(camera.first, camera.first + camera.count):
        detection = state.detections[row]
        own = detection.birth * (_support(state, number, detection.bore) if detection.bore >= 0 else 1.0)
        odds = detection.birth / (detection.false + max(detection.claimed - own, 0.0))
        if detection.bore < 0:
            if detection.claimed - own > detection.false + own:
                continue
            detection.bore = index = head.tracks
            head.tracks += 1
            track, kind, z, R = state.tracks[index], state.kinds[detection.kind], vec(detection.z), mat(detection.R)
            track.id = track.origin = (camera.serial + row - camera.first) * len(state.cameras) + number
            track.kind, track.views, track.named, track.lost, track.founder = detection.kind, 0, 0, 0, row
            track.odds, track.born, track.seen, track.agility, track.q = (
                1.0,
                camera.time,
                camera.time,
                0.0,
                kind.acceleration,
            )
            v, C = birth_velocity(state, detection.kind, z)
            put_gaussian(track, (z, v, eye(1e3 * trace(R) + kind.speed**2), ZERO, C))
            track.noted = camera.time < head.started + 1
            put_mat(track.fused, R)
            put_vec(track.innovation, (0.0, 0.0))
            view = state.views[index, _view_for(state, number, index, -1, 1.0)]
            view.detectable, view.visible = 0.0, 0.0
            _observe(head, track, view, 1.0, z, R, kind.scale)
        state.views[detection.bore, 0].evidence = odds


@kernel
def associate(state: State, number: int, final: bool) -> None:
    """Decide, or decide again, what the camera's frame in this round says of each track."""
    head, camera = state.head[0], state.cameras[number]
    count = gather(state, number)
    _link(state, number, count)
    _propagate(state, number, count)
    for index in range(count):
        founder = state.tracks[state.candidates[index].track].founder
        if not camera.first <= founder < camera.first + camera.count:
            _write_view(state, number, index)
    if camera.time >= head.time - LATE_S:
        _found_tracks(state, number)
        if final:
            audit(state, number, count)
