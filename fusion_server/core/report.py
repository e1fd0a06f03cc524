"""Reading the tracks at an instant. Reading changes nothing."""

from __future__ import annotations

from common.observations import Array
from fusion_server.core.estimate import aged, filtered
from fusion_server.core.jit import kernel
from fusion_server.core.kalman import predict
from fusion_server.core.matrix import add, scaled
from fusion_server.core.state import State, mat

# The columns of a report. The cameras that support the track fill the rest of its row, padded with -1.
ID, KIND, EXISTENCE = 0, 1, 2
POSITION, VELOCITY, COVARIANCE, CAMERAS = slice(3, 5), slice(5, 7), slice(7, 11), slice(11, None)
FIXED_COLUMNS = 11
SUPPORT_S = 0.6


@kernel
def report(state: State, time: float, rows: Array) -> int:
    """Write a row for each track that is likelier than not to exist at `time`, and return their number."""
    head, count = state.head[0], 0
    for index in range(head.tracks):
        track = state.tracks[index]
        if track.lost or not track.named:
            continue
        estimate, since, odds, seen, _ = filtered(state, index)
        odds = aged(track, odds, seen, head.time, max(time, head.time))
        if odds < 1:
            continue
        p, v, A, _, _ = predict(estimate, max(time - since, 0.0), track.q)
        # Errors that persist within a camera were left out of the filter, so that they would not average away.
        kind = state.kinds[track.kind]
        A = add(scaled(A, kind.white), scaled(mat(track.fused), kind.persistent))
        row = rows[count]
        row[0], row[1], row[2], row[3], row[4], row[5], row[6] = track.id, track.kind, odds / (1 + odds), *p, *v
        row[7], row[8], row[9], row[10] = A
        column = FIXED_COLUMNS
        for slot in range(track.views):
            view = state.views[index, slot]
            last = view.time if view.round == head.round and view.weight > 0.5 else view.seen
            if last > seen - SUPPORT_S and last > time - track.coast_s / 2:
                row[column] = view.camera
                column += 1
        for rest in range(column, len(row)):
            row[rest] = -1
        count += 1
    return count
