"""The tracker's step. Frames are grouped into rounds of at most one frame per camera.

A frame is associated as it comes. When its round closes, every frame is associated again in the light of the
others, and only then do the tracks' states take the round in.
"""

from __future__ import annotations

import math

from common.observations import Array
from fusion_server.core import grid, habits
from fusion_server.core.association import LATE_S, associate
from fusion_server.core.bias import corrected
from fusion_server.core.estimate import aged, filtered
from fusion_server.core.jit import Record, kernel
from fusion_server.core.kalman import predict
from fusion_server.core.learning import learn
from fusion_server.core.recovery import name_tracks
from fusion_server.core.state import State, gaussian, mat, put_gaussian, put_mat, put_vec, vec

ROUND_S = 0.11  # the longest that a round stays open
HEARD_S = 1.1  # a round doesn't wait for a camera that was silent this long
VIEW_S = 3.0  # a camera that has not spoken of a track this long gives up its slot
IDS_PER_SECOND = 1 << 20  # for all cameras together; Unix times then give ids that a double holds exactly


@kernel
def _open(state: State, time: float) -> None:
    head = state.head[0]
    time = max(time, head.time)
    if head.round == 0:
        head.started = head.time = time
    dt = time - head.time
    habits.pass_time(state, min(dt, HEARD_S))
    for index in range(head.tracks):
        track = state.tracks[index]
        if not track.lost:
            track.q = state.kinds[track.kind].acceleration * math.exp(track.agility)
            track.agility /= 1 + dt / head.manoeuvre_s
            put_gaussian(track, predict(gaussian(track), min(dt, 10 * head.coast_s), track.q))
            track.odds = aged(head, track.odds, track.seen, head.time, time)
            if track.named and track.seen > head.time - LATE_S:
                staying = habits.survival(state, track, min(dt, HEARD_S))
                track.odds *= staying / (1 + track.odds * (1 - staying))
            track.lost = track.odds < 1e-4
        state.floor.points[index, 0], state.floor.points[index, 1] = vec(track.p)
    grid.build(state.floor, head.tracks)
    head.round += 1
    head.time, head.newest, head.indexed, head.detections, head.expected = time, time, head.tracks, 0, 0
    for number in range(len(state.cameras)):
        head.expected += state.cameras[number].time > time - HEARD_S or head.round == 1


@kernel
def _learn_misses(head: Record, camera: Record, view: Record) -> None:
    camera.samples = min(camera.samples + 1, 300.0)
    rate, missed = 1 / (camera.samples + 20), 1.0 * (view.weight < 0.5)
    error = missed - 1 + (1 - camera.misses) * (1 - camera.occlusion * view.covered)
    camera.misses = min(max(camera.misses + rate * error * (1 - view.covered) ** 2, head.least_misses), 0.95)
    camera.occlusion = min(max(camera.occlusion + 4 * rate * error * view.covered, 0.0), 0.95)


@kernel
def _review_views(state: State, index: int) -> None:
    """Update what a track's cameras are believed to see, and free the slots of those that fell silent."""
    head, track = state.head[0], state.tracks[index]
    kept = supporters = 0
    for slot in range(track.views):
        supporters += state.views[index, slot].round == head.round and state.views[index, slot].weight > 0.5
    for slot in range(track.views):
        view = state.views[index, slot]
        camera = state.cameras[view.camera]
        if view.round == head.round:
            if track.named and track.seen >= head.time and view.visible > 0.8 and supporters - (view.weight > 0.5) > 0:
                _learn_misses(head, camera, view)
            view.hidden = (1 - view.weight) * min(view.hidden / (1 - view.detectable), 1.0)
            if view.weight > 0.5:
                view.seen = view.time
                if track.named:
                    put_mat(camera.reach, grid.union(mat(camera.reach), grid.around(vec(view.z), 0.0)))
        spoke = view.time if view.detectable > 0.02 else view.seen
        if spoke > head.time - VIEW_S:
            if kept < slot:
                state.views[index, kept] = view
            kept += 1
    track.views = kept


@kernel
def _close(state: State) -> None:
    head = state.head[0]
    if head.frames > 1:
        for remaining in range(int(head.passes) - 1, -1, -1):
            for frame in range(head.frames):
                associate(state, state.order[frame], remaining == 0)
    for index in range(head.tracks):
        track = state.tracks[index]
        if track.lost:
            continue
        estimate, time, odds, seen = filtered(state, index)
        learn(state, index)
        if seen > track.seen or track.founder >= 0:
            put_vec(track.last_p, estimate[0])
            put_vec(track.last_v, estimate[1])
        if track.founder >= 0:
            put_vec(track.first_p, estimate[0])
        elif track.named and not track.noted and seen > track.born + 0.9:
            track.noted = 1
            habits.note(state, track.kind, vec(track.first_p), 1.0, estimate[1], 0.0)
        put_gaussian(track, predict(estimate, head.newest - time, track.q))
        odds = aged(head, min(odds, math.exp(head.most_certain)), seen, head.time, head.newest)
        track.odds, track.seen, track.founder = odds, seen, -1
        track.lost = odds < math.exp(head.lose)
        _review_views(state, index)
    name_tracks(state)
    kept = 0
    for index in range(head.tracks):
        track = state.tracks[index]
        if not track.lost or (track.named and track.seen > head.newest - head.recover_s):
            if kept < index:
                state.tracks[kept] = track
                for slot in range(track.views):
                    state.views[kept, slot] = state.views[index, slot]
            kept += 1
        elif track.named and track.noted:
            habits.note(state, track.kind, vec(track.last_p), 0.0, (0.0, 0.0), 1.0)
    head.tracks, head.frames, head.time = kept, 0, head.newest


@kernel
def step(state: State, number: int, time: float, rows: Array) -> int:
    """Take one frame of valid rows. Returns the number of tracks, or -1 with nothing done if the arrays lack room."""
    head, camera = state.head[0], state.cameras[number]
    # Each detection of a round can found one track, in whichever pass.
    pending = head.detections if head.frames else 0
    if head.tracks + pending + 2 * len(rows) > len(state.tracks):
        return -1
    if head.frames and (camera.round == head.round or time > head.time + ROUND_S):
        _close(state)
    if not head.frames:
        _open(state, time)
    if camera.time <= head.time - HEARD_S and head.round > 1:
        head.expected += 1
    camera.interval = min(time - camera.time, 1.0) if camera.time > -math.inf else LATE_S
    camera.serial = max(camera.serial + camera.count, int(time * (IDS_PER_SECOND // len(state.cameras))))
    camera.time, camera.round, camera.first, camera.count = time, head.round, head.detections, len(rows)
    for row in range(len(rows)):
        detection = state.detections[camera.first + row]
        z, R = (rows[row, 0], rows[row, 1]), (rows[row, 2], rows[row, 3], rows[row, 3], rows[row, 4])
        put_vec(detection.stated_z, z)
        put_mat(detection.stated_R, R)
        z, R = corrected(head, camera, state.kinds[int(rows[row, 6])].length, z, R)
        put_vec(detection.z, z)
        put_mat(detection.R, R)
        detection.corroborated = 0
        detection.score, detection.kind, detection.bore = rows[row, 5], int(rows[row, 6]), -1
        detection.birth = habits.birth_density(
            state, detection.kind, vec(detection.z), max(camera.interval, head.evidence_s)
        )
    state.order[head.frames] = number
    head.frames, head.detections, head.newest = head.frames + 1, head.detections + len(rows), max(head.newest, time)
    associate(state, number, head.passes < 0)
    if head.frames >= head.expected:
        _close(state)
    return head.tracks
