"""Motion-capture exports: OptiTrack Motive, Vicon Nexus and Tracker, Qualisys QTM, TUM poses and plain CSV."""

from __future__ import annotations

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.spatial.transform import Rotation

from common.errors import UserError
from common.observations import Array
from common.tables import Table, read_grid, read_headless_table, read_table
from sigmatrack.importers.bodies import Body

UNITS = {"meters": "m", "centimeters": "cm", "millimeters": "mm"}


class Capture(NamedTuple):
    bodies: dict[str, Callable[[], Body]]  # read on demand: a file may have hundreds of markers
    rigid: list[str]  # those of them that are taken unless others are named
    units: str
    up: str


class Grid(NamedTuple):
    path: Path
    rows: list[tuple[int, list[str]]]
    separator: str

    def cells(self, row: int) -> list[str]:
        return [cell.strip() for cell in self.rows[row][1]]

    def find(self, first_cell: str) -> int | None:
        return next((n for n in range(min(60, len(self.rows))) if self.cells(n)[0].lower() == first_cell), None)

    def table(self, first: int, last: int | None = None) -> Table:
        """Columns are named by their number, from 1."""
        rows = self.rows[first:last]
        if not rows:
            raise UserError(f"{self.path} has no frames; export it again with some")
        return Table(
            self.path,
            [f"column {n + 1}" for n in range(max(len(cells) for _, cells in rows) + 16)],
            rows,
            self.separator,
        )


def _columns(table: Table, numbers: list[int] | range) -> Array:
    return np.column_stack([table.numbers(f"column {number + 1}", np.nan) for number in numbers])


def _matrices(values: Array, convert: Callable[[Array], Rotation]) -> Array:
    """Rotation matrices, NaN where the values are missing."""
    known = np.isfinite(values).all(axis=1) & (values.any(axis=1) | (values.shape[1] == 3))
    matrices = np.full((len(values), 3, 3), np.nan)
    if known.any():
        matrices[known] = convert(values[known]).as_matrix()
    return matrices


def _rate(path: Path, cell: str) -> float:
    if not re.fullmatch(r"\d+([.,]\d+)?", cell) or not (rate := float(cell.replace(",", "."))):
        raise UserError(f"{path}: the frame rate is {cell[:40]!r}; export the file again")
    return rate


def _optitrack(grid: Grid, top: int) -> Capture:
    facts = dict(zip((key.lower() for key in grid.cells(top)[::2]), grid.cells(top)[1::2], strict=False))
    axes_row = grid.find("frame")
    if axes_row is None or axes_row < top + 3 or len([cell for cell in grid.cells(axes_row) if cell]) < 5:
        raise UserError(f"{grid.path} has times but no positions; export it again with rigid bodies switched on")
    table = grid.table(axes_row + 1)
    columns: dict[tuple[bool, str], dict[str, int]] = {}
    headers = [grid.cells(row) for row in (top + 1, top + 2, axes_row - 1, axes_row)]
    for number, (kind, name, quantity, axis) in enumerate(zip(*headers, strict=False)):
        if quantity.lower() in ("position", "rotation"):
            columns.setdefault((kind.lower() == "rigid body", name), {})[quantity[0].lower() + axis.lower()] = number
    order = facts.get("rotation type", "quaternion").upper()

    def read(name: str, own: dict[str, int]) -> Body:
        rotations = None
        if "rw" in own:
            rotations = _matrices(_columns(table, [own[f"r{axis}"] for axis in "xyzw"]), Rotation.from_quat)
        elif "rx" in own and sorted(order) == list("XYZ"):
            angles = _columns(table, [own[f"r{axis}"] for axis in order.lower()])
            rotations = _matrices(angles, lambda degrees: Rotation.from_euler(order, degrees, degrees=True))
        frames = table.numbers("column 1")  # its times are rounded to as little as a millisecond
        times_s = table.numbers("column 2")[0] + (frames - frames[0]) / _rate(
            grid.path, facts.get("export frame rate", "")
        )
        stated_s = table.numbers("column 2")
        return Body(
            name,
            times_s if np.abs(times_s - stated_s).max() < 2e-3 else stated_s,
            _columns(table, [own[f"p{axis}"] for axis in "xyz"]),
            rotations,
        )

    bodies = {name: partial(read, name, own) for (_, name), own in sorted(columns.items()) if "pz" in own}
    units = UNITS.get(facts.get("length units", "meters").lower(), "m")
    return Capture(dict(bodies), [name for rigid, name in columns if rigid and name in bodies], units, "y")


def _vicon(grid: Grid, top: int) -> Capture:
    if len(grid.rows) < top + 6:
        raise UserError(f"{grid.path} has no frames; export it again with some")
    rate, names, axes, units = _rate(grid.path, grid.cells(top + 1)[0]), *(grid.cells(top + n) for n in (2, 3, 4))
    end = next((n for n in range(top + 5, len(grid.rows)) if not grid.rows[n][1][0].strip().isdecimal()), None)
    table, starts = (
        grid.table(top + 5, end),
        {re.sub(r"^Global Angle ", "", name): n for n, name in enumerate(names) if name},
    )
    times_s = (table.numbers("column 1") - 1) / rate
    rigid = [name for name, first in starts.items() if axes[first].upper() == "RX"]

    def read(name: str) -> Body:
        if name in rigid:
            turns = _columns(table, range(starts[name], starts[name] + 3)) * (
                np.pi / 180 if units[starts[name]] == "deg" else 1
            )
            return Body(
                name,
                times_s,
                _columns(table, range(starts[name] + 3, starts[name] + 6)),
                _matrices(turns, Rotation.from_rotvec),
            )
        # A subject is the middle of its markers, and is lost while any is.
        firsts = [first for marker, first in starts.items() if name in (marker, marker.partition(":")[0])]
        return Body(name, times_s, np.mean([_columns(table, range(first, first + 3)) for first in firsts], axis=0))

    subjects = list(dict.fromkeys(name.partition(":")[0] for name in starts if ":" in name and name not in rigid))
    bodies = {name: partial(read, name) for name in [*subjects, *starts]}
    unit = next((each for each in units if each in UNITS.values()), "mm")
    return Capture(dict(bodies), rigid or (subjects if len(subjects) == 1 else []), unit, "z")


def _qualisys(grid: Grid, top: int) -> Capture:
    facts = {
        cells[0].upper(): [cell for cell in cells[1:] if cell]
        for cells in map(grid.cells, range(top, min(top + 60, len(grid.rows))))
    }
    six, names = "BODY_NAMES" in facts, facts.get("BODY_NAMES") or facts.get("MARKER_NAMES", [])
    first = next(
        (n for n in range(top, len(grid.rows)) if re.fullmatch(r"-?\d.*|NULL|NaN", grid.cells(n)[0])), len(grid.rows)
    )
    # An empty column parts the bodies. NULL or zeros stand for a gap.
    rows = [
        (line, [cell.replace("NULL", "nan") for cell in cells if cell.strip()]) for line, cells in grid.rows[first:]
    ]
    table, width = grid._replace(rows=rows).table(0), 16 if six else 3
    lead = len(rows[0][1]) - width * len(names)  # frame and time, if they were exported
    if lead not in (0, 2) or not names:
        raise UserError(f"{grid.path} has other columns than its names need; export 3D or 6D data as TSV")
    table.require(np.array([len(cells) == len(rows[0][1]) for _, cells in rows]), "this row is cut short")
    times_s = (
        table.numbers("column 2")
        if lead
        else np.arange(len(table)) / _rate(grid.path, (facts.get("FREQUENCY") or [""])[0])
    )

    def read(number: int) -> Body:
        values = _columns(table, range(lead + number * width, lead + (number + 1) * width))
        values[~values[:, :3].any(axis=1)] = np.nan
        return Body(
            names[number], times_s, values[:, :3], values[:, 7:].reshape(-1, 3, 3).swapaxes(1, 2) if six else None
        )

    return Capture({name: partial(read, number) for number, name in enumerate(names)}, names if six else [], "mm", "z")


def _tum(path: Path) -> Capture:
    table = read_headless_table(path, ("time", "x", "y", "z", "qx", "qy", "qz", "qw"), 8)
    values = np.column_stack([table.numbers(name, np.nan) for name in ("x", "y", "z", "qx", "qy", "qz", "qw")])
    body = Body("1", table.times(), values[:, :3], _matrices(values[:, 3:], Rotation.from_quat))
    return Capture({"1": lambda: body}, ["1"], "m", "z")


def _plain(path: Path, header: list[str]) -> Capture:
    clock = next(name for name in ("time", "t", "timestamp") if name in header)
    table = read_table(path, (clock, "x", "y"))
    ids = np.array(table.text("id") if "id" in table else ["1"] * len(table))
    positions = np.column_stack(
        [table.numbers(axis, np.nan) if axis in table else np.zeros(len(table)) for axis in "xyz"]
    )
    rotations, turn = None, next((name for name in ("heading", "yaw") if name in table), None)
    if "qw" in table:
        rotations = _matrices(
            np.column_stack([table.numbers(f"q{axis}", np.nan) for axis in "xyzw"]), Rotation.from_quat
        )
    elif turn:
        rotations = _matrices(table.numbers(turn, np.nan)[:, None] * [0, 0, 1], Rotation.from_rotvec)
    times_s, kinds = table.times(clock), np.array(table.text("kind") if "kind" in table else [""] * len(table))

    def read(name: str) -> Body:
        own = ids == name
        return Body(
            name,
            times_s[own],
            positions[own],
            None if rotations is None else rotations[own],
            str(kinds[own][0]) or None,
        )

    names = list(dict.fromkeys(ids.tolist()))
    return Capture({name: partial(read, name) for name in names}, names, "m", "z")


def read_capture(path: Path) -> Capture:
    grid = Grid(path, *read_grid(path))
    readers = {
        "format version": _optitrack,
        "objects": _vicon,
        "segments": _vicon,
        "trajectories": _vicon,
        "no_of_frames": _qualisys,
    }
    for first_cell, reader in readers.items():
        if (top := grid.find(first_cell)) is not None:
            return reader(grid, top)
    for row in range(min(50, len(grid.rows))):
        cells = [cell.lower() for cell in grid.cells(row) if cell]
        if {"x", "y"} <= set(cells) and {"time", "t", "timestamp"} & set(cells):
            return _plain(path, cells)
        if len(cells) == 8 and re.fullmatch(r"[\d.,e+]+", cells[0]):
            return _tum(path)
    raise UserError(
        f"{path} is not from OptiTrack, Vicon or Qualisys, and has neither TUM poses nor the columns time,x,y"
    )
