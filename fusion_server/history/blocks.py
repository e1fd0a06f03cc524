"""How tracks and observations are packed, a fraction of a second to a row of the database."""

from __future__ import annotations

import numpy as np

from common.observations import OBJECT, Array, pack_objects
from fusion_server.core import report as col
from fusion_server.core.engine import Frame
from fusion_server.core.state import KIND_COLUMN, SCORE_COLUMN

# The covariance is stored as its Cholesky factor, and `score` is the probability of existing.
TRACK = np.dtype([("time", "<f8"), ("id", "<i8"), ("vx", "<f4"), ("vy", "<f4"), *OBJECT.descr])
FRAME = np.dtype([("time", "<f8"), ("camera", "<u2"), ("objects", "<u2")])  # their OBJECT rows follow one another


def pack_tracks(reports: list[tuple[float, Array]]) -> Array:
    rows = np.concatenate([report[:, : col.FIXED_COLUMNS] for _, report in reports])
    objects = pack_objects(
        rows[:, col.POSITION], rows[:, col.COVARIANCE].reshape(-1, 2, 2), rows[:, col.EXISTENCE], rows[:, col.KIND]
    )
    tracks = np.empty(len(rows), TRACK)
    tracks[list(OBJECT.names or ())] = objects
    tracks["time"] = np.repeat([time_s for time_s, _ in reports], [len(report) for _, report in reports])
    tracks["id"], tracks["vx"], tracks["vy"] = rows[:, col.ID], *rows[:, col.VELOCITY].T
    return tracks


def pack_frames(frames: list[Frame]) -> tuple[Array, Array]:
    heads = np.array([(time_s, camera, len(rows)) for time_s, camera, rows in frames], FRAME)
    whole = Frame(0.0, 0, np.concatenate([frame.rows for frame in frames]))
    return heads, pack_objects(*whole.gaussians(), whole.rows[:, SCORE_COLUMN], whole.rows[:, KIND_COLUMN])
