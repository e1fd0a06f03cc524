"""Which tracks are in a calibrated camera's picture, and who hides whom. A hidden object's absence is no evidence."""

from __future__ import annotations

import math

from sigmatrack_server.tracking import limits
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.constants import LIKELY
from sigmatrack_server.tracking.core import grid
from sigmatrack_server.tracking.core.layout import Box, box, mat, put_box, vec
from sigmatrack_server.tracking.core.state import Camera, Candidate, Kind, State
from sigmatrack_server.tracking.limits import EPSILON, NEAREST_M
from sigmatrack_server.tracking.matrix import Vec, trace


@kernel
def _ray(camera: Camera, p: Vec, height_m: float) -> tuple[Vec, float]:
    """The ray through a point, and the point's depth, as `sigmatrack_common.lens` defines them."""
    x, y, z = p[0] - camera.centre_m[0], p[1] - camera.centre_m[1], height_m - camera.centre_m[2]
    R = camera.camera_from_world
    right = R[0, 0] * x + R[0, 1] * y + R[0, 2] * z
    down = R[1, 0] * x + R[1, 1] * y + R[1, 2] * z
    ahead = R[2, 0] * x + R[2, 1] * y + R[2, 2] * z
    if camera.fisheye:
        aside = max(math.hypot(right, down), EPSILON)
        scale, depth_m = math.atan2(aside, ahead) / aside, math.hypot(aside, ahead)
    else:
        scale, depth_m = 1 / max(ahead, NEAREST_M), ahead
    return (right * scale, down * scale), depth_m


@kernel
def _share_within(inner: Box, outer: Box) -> float:
    width = min(inner[2], outer[2]) - max(inner[0], outer[0])
    height = min(inner[3], outer[3]) - max(inner[1], outer[1])
    return max(width, 0.0) * max(height, 0.0) / ((inner[2] - inner[0]) * (inner[3] - inner[1]))


@kernel
def _is_ignored(camera: Camera, outline: Box) -> bool:
    (left, top, right, bottom), cells = box(camera.picture), limits.IGNORED_SIDE
    column = grid.bin_of((outline[0] + outline[2]) / 2, left, (right - left) / cells, cells)
    row = grid.bin_of((outline[1] + outline[3]) / 2, top, (bottom - top) / cells, cells)
    return camera.ignored[row, column] == 1


@kernel
def in_picture(camera: Camera, kind: Kind, p: Vec) -> bool:
    """Whether the middle of an object at p is."""
    ray, depth_m = _ray(camera, p, kind.height_m / 2)
    return depth_m > NEAREST_M and grid.contains(box(camera.picture), ray)


@kernel
def project(camera: Camera, kind: Kind, candidate: Candidate) -> None:
    """Set the candidate's outline and depth. It is visible as the square of the outline's share inside the picture."""
    foot, foot_depth_m = _ray(camera, vec(candidate.p), 0.0)
    top, top_depth_m = _ray(camera, vec(candidate.p), kind.height_m)
    candidate.depth_m = max((foot_depth_m + top_depth_m) / 2, NEAREST_M)
    half_width = kind.length_m / 2 / candidate.depth_m
    column = grid.union(grid.around(foot, half_width / 2), grid.around(top, half_width / 2))
    outline = grid.widened(column, half_width / 2, 0.0)
    put_box(candidate.outline, outline)
    blur = math.sqrt(trace(mat(candidate.A)) / 2) / candidate.depth_m  # it may be outside although its mean is not
    share = _share_within(grid.widened(outline, blur, 0.0), box(camera.picture))
    is_seen = min(foot_depth_m, top_depth_m) > NEAREST_M and not _is_ignored(camera, outline)
    candidate.visible = share * share if is_seen else 0.0


@kernel
def occlude(state: State, candidate_count: int) -> None:
    """Set covered = 1 - product(1 - existence * overlap) for each candidate, over the nearer ones."""
    candidates, centres = state.candidates, state.scratch_grid
    for index in range(candidate_count):
        left, top, right, bottom = box(candidates[index].outline)
        grid.put_point(centres, index, ((left + right) / 2, (top + bottom) / 2))
    grid.build(centres, candidate_count)
    for index in range(candidate_count):
        near = candidates[index]
        if near.existence < LIKELY or near.visible == 0:
            continue
        left, top, right, bottom = outline = box(near.outline)
        behind_m = near.depth_m + state.kinds[state.tracks[near.track].kind].length_m / 2
        reach = grid.widened(outline, (right - left) / 2, (bottom - top) / 2)
        for place in range(grid.search(centres, reach, state.found)):
            far = candidates[state.found[place]]
            if far.depth_m > behind_m:  # two tracks on one spot don't excuse each other
                far.covered += (1 - far.covered) * near.existence * _share_within(box(far.outline), outline)
