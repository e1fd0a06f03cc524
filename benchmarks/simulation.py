"""Simulated halls whose noise is known, for benchmarks and tests.

Ceiling cameras stand on a grid. Each sees a square of twice the spacing, and the hall is the part of the floor that
four of them see. (Cameras at the rim see less of it.)
"""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import tomli_w

from sigmatrack.recordings.truth import Poses
from sigmatrack_common.observations import Array, pack_objects
from sigmatrack_common.site import Site
from sigmatrack_server.tracking import Frame, admit_objects

CAMERA_HEIGHT_M = 10.0
FINE_HZ = 60


class SimulatedFrame(NamedTuple):
    camera: str
    time_s: float
    means_m: Array
    covariances_m2: Array


@dataclass
class Hall:
    objects: int = 10
    columns: int = 2
    rows: int = 2
    spacing_m: float = 10.0
    seconds: float = 20.0
    fps: float = 15.0
    synchronised: bool = False
    calibrated: bool = True
    speed: float = 0.8  # deviation of each component of the velocity, m/s
    steady_s: float = 3.0  # how long a velocity lasts
    deviations_m: tuple[float, float] = (0.04, 0.12)  # across and along the line of sight
    persistent: float = 0.0  # the share of the variance that a camera keeps for an object
    missed: float = 0.0
    clutter: float = 0.0  # false detections a frame
    swerves: float = 0.0  # sudden stops and turns, per object and second
    blocked: float = 0.0  # the share of the time that furniture hides an object from all cameras but the nearest
    parked: int = 0  # so many of the objects never move
    seed: int = 0

    def __post_init__(self) -> None:
        self.extent_m = np.array([self.columns - 1, self.rows - 1]).clip(1) * self.spacing_m
        spots = [(x * self.spacing_m, y * self.spacing_m) for x in range(self.columns) for y in range(self.rows)]
        self.cameras = {f"c{number:04d}": spot for number, spot in enumerate(spots)}
        self.site = Site.model_validate(self.site_table())
        self._paths = self._walk(np.random.default_rng(self.seed))

    def site_table(self) -> dict:
        focal = 500 * CAMERA_HEIGHT_M / self.spacing_m
        lens = {"size": [1000, 1000], "matrix": [[focal, 0, 499.5], [0, focal, 499.5], [0, 0, 1]]}
        cameras = {
            name: {**lens, "rotation": [np.pi, 0, 0], "translation": [-x, y, CAMERA_HEIGHT_M]}
            if self.calibrated
            else {}
            for name, (x, y) in self.cameras.items()
        }
        objects = {"robot": {"length": 0.5, "width": 0.5, "height": 0.4}}
        return {"name": "hall", "bounds": [0, 0, *self.extent_m.tolist()], "objects": objects, "cameras": cameras}

    def _walk(self, rng: np.random.Generator) -> Array:
        """Positions (steps, objects, 2) of random walks that turn before the walls. Objects may overlap."""
        dt, steps = 1 / FINE_HZ, int(self.seconds * FINE_HZ) + 2
        position = rng.uniform(0.5, self.extent_m - 0.5, (self.objects, 2))
        velocity, paths = rng.normal(0, self.speed, position.shape), np.empty((steps, *position.shape), np.float32)
        for step in range(steps):
            paths[step] = position
            wall = (1.2 - position).clip(0) - (1.2 - self.extent_m + position).clip(0)
            velocity += (4 * wall - velocity / self.steady_s) * dt
            velocity += rng.normal(0, self.speed * np.sqrt(2 * dt / self.steady_s), position.shape)
            if self.swerves:
                sudden = rng.random((self.objects, 1)) < self.swerves * dt
                moving = rng.random((self.objects, 1)) < 0.7
                velocity = np.where(sudden, moving * rng.normal(0, self.speed, position.shape), velocity)
            velocity[: self.parked] = 0
            position = position + velocity * dt
        return paths

    def positions(self, time_s: float, which: Array | slice = slice(None)) -> Array:
        step, part = divmod(time_s * FINE_HZ, 1)
        return (1 - part) * self._paths[int(step), which].astype(float) + part * self._paths[int(step) + 1, which]

    def poses(self, times_s: Array) -> Poses:
        instant, identity = np.divmod(np.arange(len(times_s) * self.objects), self.objects)
        position = np.concatenate([self.positions(time_s) for time_s in times_s])
        return Poses(instant, identity, 0 * identity, position, np.full(len(identity), np.nan), identity < 0)

    def frames(self) -> list[SimulatedFrame]:
        """Every camera's frames, in time order."""
        rng, frames = np.random.default_rng([self.seed, 1]), []
        coarse = self._paths[:: FINE_HZ // 2]
        for name, spot in self.cameras.items():
            nearby = np.flatnonzero((np.abs(coarse - spot).max(axis=2) < self.spacing_m + 3).any(axis=0))
            kept = rng.normal(size=(len(nearby), 2)) * np.sqrt(self.persistent)
            for time_s in np.arange(
                0 if self.synchronised else rng.uniform(0, 1 / self.fps), self.seconds, 1 / self.fps
            ):
                true = self.positions(time_s, nearby)
                seen = (np.abs(true - spot).max(axis=1) < self.spacing_m) & (rng.random(len(true)) >= self.missed)
                behind = np.sin(time_s + nearby) > np.cos(np.pi * self.blocked)
                seen &= ~behind | (np.abs(true - spot).max(axis=1) < self.spacing_m / 2)
                false = spot + rng.uniform(-self.spacing_m, self.spacing_m, (rng.poisson(self.clutter), 2))
                true = np.concatenate([true[seen], false])
                noise = rng.normal(size=true.shape) * np.sqrt(1 - self.persistent)
                noise[: seen.sum()] += kept[seen]
                angle = np.arctan2(*(true - spot).T[::-1])
                factor = np.array([[-np.sin(angle), np.cos(angle)], [np.cos(angle), np.sin(angle)]]).T.swapaxes(1, 2)
                factor = factor * self.deviations_m
                means = true + (factor @ noise[..., None])[..., 0]
                frames.append(SimulatedFrame(name, float(time_s), means, factor @ factor.swapaxes(1, 2)))
        return sorted(frames, key=lambda frame: frame.time_s)

    def admitted(self, frames: list[SimulatedFrame] | None = None) -> list[Frame]:
        """Those frames, or the given ones, as the core takes them."""
        numbers = {name: number for number, name in enumerate(self.cameras)}
        return [
            Frame(time_s, numbers[camera], admit_objects(pack_objects(means, covariances), kind_count=1))
            for camera, time_s, means, covariances in frames or self.frames()
        ]


def write_recording(
    folder: Path, hall: Hall, frames: list | None = None, origin: float = 0.0, names: dict | None = None
) -> Path:
    """A simulated hall as observation files, with its truth."""
    folder.mkdir(exist_ok=True)
    table = hall.site_table()
    rows = {camera: ["time,x,y,var_x,cov_xy,var_y"] for camera in hall.cameras}
    for camera, time_s, means, covariances in frames or hall.frames():
        cells = np.column_stack([means, covariances.reshape(-1, 4)[:, [0, 1, 3]]]).tolist() or [[]]
        rows[camera] += [",".join(map(str, [round(origin + time_s, 4), *row])) for row in cells]
    for camera, lines in rows.items():
        (folder / f"{camera}.csv").write_text("\n".join(lines))
        table["cameras"][camera]["source"] = f"{camera}.csv"
    for section, renamed in (names or {}).items():
        table[section] = dict(zip(renamed, table[section].values(), strict=False))
    (folder / "site.toml").write_text(tomli_w.dumps(table))
    times = np.arange(0, hall.seconds, 0.05)
    poses = hall.poses(times)
    truth = np.column_stack([origin + times[poses.instant], poses.identity, poses.position_m])
    np.savetxt(folder / "truth.csv", truth, "%.2f,%d,%.4f,%.4f", header="time,id,x,y", comments="")
    return folder
