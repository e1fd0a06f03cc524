"""A uniform grid over points, which keeps every search local and the tracker's cost linear."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from sigmatrack_common.observations import Array
from sigmatrack_server.tracking import limits
from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.core.layout import Box, Rows, zeros
from sigmatrack_server.tracking.matrix import Vec


class Cells:
    columns: int
    rows: int
    least_x: float  # of the first column, in the points' unit
    least_y: float  # of the first row
    side: float  # of a cell


class Grid(NamedTuple):
    """Points binned into square cells: `items[starts[c]:starts[c + 1]]` lie in cell c."""

    cells: Rows[Cells]  # one record
    points: Array  # (capacity, 2)
    starts: Array
    items: Array


def empty_grid(capacity: int) -> Grid:
    return Grid(zeros(Cells, 1), np.zeros((capacity, 2)), np.zeros(capacity + 2, int), np.zeros(capacity, int))


@kernel
def around(point: Vec, radius: float) -> Box:
    return point[0] - radius, point[1] - radius, point[0] + radius, point[1] + radius


@kernel
def union(a: Box, b: Box) -> Box:
    return min(a[0], b[0]), min(a[1], b[1]), max(a[2], b[2]), max(a[3], b[3])


@kernel
def widened(box: Box, in_x: float, in_y: float) -> Box:
    """By so much on each side."""
    return box[0] - in_x, box[1] - in_y, box[2] + in_x, box[3] + in_y


@kernel
def contains(box: Box, point: Vec) -> bool:
    return box[0] <= point[0] <= box[2] and box[1] <= point[1] <= box[3]


@kernel
def bin_of(value: float, origin: float, side: float, bins: int) -> int:
    """The first and the last bin take all that lies beyond them."""
    return int(min(max((value - origin) / side, 0.0), bins - 1.0))


@kernel
def put_point(grid: Grid, index: int, point: Vec) -> None:
    grid.points[index, 0], grid.points[index, 1] = point


@kernel
def _span_the_bulk(cells: Cells, points: Array, count: int) -> None:
    """Not all of the points, so that a stray one far away doesn't put the rest into one cell."""
    x = y = width = height = 0.0
    for index in range(count):
        x, y = x + points[index, 0] / count, y + points[index, 1] / count
    for index in range(count):
        width += limits.GRID_SPAN * abs(points[index, 0] - x) / count
        height += limits.GRID_SPAN * abs(points[index, 1] - y) / count
    side_in_an_area = math.sqrt(limits.POINTS_PER_CELL * width * height / count)
    side_on_a_line = limits.POINTS_PER_CELL * max(width, height) / count
    cells.side = max(side_in_an_area, side_on_a_line, limits.EPSILON)
    cells.least_x, cells.least_y = x - width / 2, y - height / 2
    cells.columns, cells.rows = max(1, int(width / cells.side)), max(1, int(height / cells.side))


@kernel
def _cell_of(grid: Grid, index: int) -> int:
    cells = grid.cells[0]
    row = bin_of(grid.points[index, 1], cells.least_y, cells.side, cells.rows)
    return row * cells.columns + bin_of(grid.points[index, 0], cells.least_x, cells.side, cells.columns)


@kernel
def build(grid: Grid, count: int) -> None:
    """Bin `grid.points[:count]` into at most `count` cells, by a counting sort."""
    cells, starts = grid.cells[0], grid.starts
    if count <= limits.FEW_POINTS:
        cells.columns, cells.rows, cells.least_x, cells.least_y, cells.side = 1, 1, 0.0, 0.0, 1.0
        starts[0], starts[1] = 0, count
        for index in range(count):
            grid.items[index] = index
        return
    _span_the_bulk(cells, grid.points, count)
    for cell in range(cells.columns * cells.rows + 1):
        starts[cell] = 0
    for index in range(count):
        starts[_cell_of(grid, index)] += 1
    for cell in range(cells.columns * cells.rows):
        starts[cell + 1] += starts[cell]
    for index in range(count - 1, -1, -1):
        cell = _cell_of(grid, index)
        starts[cell] -= 1
        grid.items[starts[cell]] = index


@kernel
def search(grid: Grid, box: Box, found: Array) -> int:
    """Write the indices of the points inside `box` to `found`, which has a place to spare, and return their number."""
    cells, count = grid.cells[0], 0
    least_x, least_y, most_x, most_y = box
    first_column = bin_of(least_x, cells.least_x, cells.side, cells.columns)
    last_column = bin_of(most_x, cells.least_x, cells.side, cells.columns)
    first_row = bin_of(least_y, cells.least_y, cells.side, cells.rows)
    last_row = bin_of(most_y, cells.least_y, cells.side, cells.rows)
    for row in range(first_row, last_row + 1):
        start = row * cells.columns
        for place in range(grid.starts[start + first_column], grid.starts[start + last_column + 1]):
            index = grid.items[place]
            x, y = grid.points[index, 0], grid.points[index, 1]
            found[count] = index  # and kept only if it is inside, which spares a branch
            count += (x >= least_x) & (x <= most_x) & (y >= least_y) & (y <= most_y)
    return count
