"""Simulated people as a general detector sees them: boxes that jitter, are cut off, go missing or are false.

The bodies and the errors are made up apart from the product's own box model, so that it is tested and not repeated.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from pathlib import Path

import cv2
import numpy as np
import tomli_w

from sigmatrack_common.geometry import Camera
from sigmatrack_common.observations import Array
from sigmatrack_common.site import Site

FINE_HZ = 20
PERSON = {"length": 0.5, "width": 0.5, "height": 1.75}
RINGS = [(0.12, 0), (0.2, 0.5), (0.24, 0.8), (0.1, 0.87), (0.08, 1)]  # radius in metres, and share of the height
CORNERS = [(0, 0, 3.0), (8, 0, 3.0), (4, 8, 3.0)]

Point = tuple[float, float, float]
Obstacle = tuple[Point, Point]  # opposite corners of a block


def looking(eye_m: Point, at_m: Point, size_px: tuple[int, int] = (1280, 720), focal_px: float = 800) -> dict:
    """A camera's table in a site file."""
    ahead = np.subtract(at_m, eye_m) / np.linalg.norm(np.subtract(at_m, eye_m))
    right = np.cross(ahead, [0, 0, 1]) if ahead[:2].any() else np.array([1.0, 0, 0])
    right /= np.linalg.norm(right)
    rotation = np.array([right, np.cross(ahead, right), ahead])
    return {
        "size": list(size_px),
        "matrix": [[focal_px, 0, size_px[0] / 2 - 0.5], [0, focal_px, size_px[1] / 2 - 0.5], [0, 0, 1]],
        "rotation": cv2.Rodrigues(rotation)[0].ravel().tolist(),
        "translation": (-rotation @ eye_m).tolist(),
    }


def box_around(camera: Camera, points_m: Array) -> Array:
    """Boxes (..., 4) around points (..., n, 3); NaN for what reaches behind the camera."""
    pixels = camera.project(points_m)
    return np.concatenate([pixels.min(axis=-2), pixels.max(axis=-2)], axis=-1)


def person_points(places_m: Array, heights_m: Array | float = 1.75) -> Array:
    """Points (..., n, 3) on people who stand at places (..., 2)."""
    turns = np.linspace(0, 2 * np.pi, 12, endpoint=False)
    body = np.array([(radius * np.cos(a), radius * np.sin(a), z) for radius, z in RINGS for a in turns])
    across = np.asarray(places_m)[..., None, :] + body[:, :2]
    up = np.broadcast_to(np.multiply.outer(heights_m, body[:, 2]), across.shape[:-1])
    return np.concatenate([across, up[..., None]], axis=-1)


def _visible_part(box: Array, nearer: Array) -> Array | None:
    """The box, cut off where nearer ones hide its lower part; None if little of it shows."""
    xs, ys = np.linspace(box[0], box[2], 7), np.linspace(box[1], box[3], 21)
    in_x = (nearer[:, :1] < xs) & (xs < nearer[:, 2:3])
    in_y = (nearer[:, 1:2] < ys) & (ys < nearer[:, 3:])
    shows = ~(in_y[:, :, None] & in_x[:, None]).any(axis=0)
    rows = np.flatnonzero(shows.mean(axis=1) > 0.2)
    return np.append(box[:3], ys[rows[-1]]) if shows.mean() > 0.3 else None


@dataclass
class BoxScene:
    """By default a room of 8 x 8 m with three cameras."""

    people: int = 4
    bounds: tuple[float, float, float, float] = (1, 1, 7, 7)  # where they walk
    cameras: list[dict] = field(default_factory=lambda: [looking(eye, (4, 4, 0.5), focal_px=600) for eye in CORNERS])
    seconds: float = 30.0
    fps: float = 10.0
    speed_m_s: float = 1.0
    jitter: float = 0.015  # deviation of a box's edges, as a share of its height
    jitter_s: float = 0.3  # how long such an error lasts
    missed: float = 0.03
    false_boxes: float = 0.0  # a frame, of people who are not there
    obstacles: list[Obstacle] = field(default_factory=list)
    seed: int = 0

    def __post_init__(self) -> None:
        cameras = {f"c{n}": {**table, "source": f"c{n}.txt", "fps": self.fps} for n, table in enumerate(self.cameras)}
        self.table = {"bounds": list(self.bounds), "objects": {"person": PERSON}, "cameras": cameras}
        self.site, rng = Site.model_validate(self.table), np.random.default_rng(self.seed)
        self.heights_m, self.paths_m = rng.normal(1.72, 0.09, self.people), self._walk(rng)
        self.times_s = np.arange(int(self.seconds * self.fps)) / self.fps

    def _walk(self, rng: np.random.Generator) -> Array:
        """Places (steps, people, 2). Each heads for a goal, sidesteps the others, and sometimes waits there."""
        low, high, dt = np.array(self.bounds[:2]) + 0.2, np.array(self.bounds[2:]) - 0.2, 1 / FINE_HZ
        place, goal = rng.uniform(low, high, (2, self.people, 2))
        pace, wait_s = self.speed_m_s * rng.uniform(0.7, 1.3, (self.people, 1)), np.zeros(self.people)
        velocity, paths = np.zeros_like(place), []
        for _ in range(int(self.seconds * FINE_HZ) + 1):
            paths.append(place)
            arrived = np.linalg.norm(goal - place, axis=1) < 0.5
            goal = np.where(arrived[:, None], rng.uniform(low, high, place.shape), goal)
            wait_s = np.where(arrived, rng.uniform(-4, 3, self.people), wait_s - dt)
            wanted = pace * (goal - place) / np.linalg.norm(goal - place, axis=1, keepdims=True) * (wait_s < 0)[:, None]
            apart = place[:, None] - place
            push = 12 * (apart * np.exp(-(apart**2).sum(axis=2, keepdims=True) / 0.4)).sum(axis=1)
            velocity = velocity + dt * ((wanted - velocity) / 0.5 + push)
            place = (place + dt * velocity).clip(low, high)
        return np.array(paths)

    def places(self, time_s: float) -> Array:
        step, part = divmod(time_s * FINE_HZ, 1)
        return (1 - part) * self.paths_m[int(step)] + part * self.paths_m[int(step) + 1]

    def boxes(self, name: str, camera: Camera | None = None) -> list[Array]:
        """For each frame, rows of left, top, right, bottom and score. Give the `camera` if it has moved."""
        camera, rng = camera or Camera(self.site, name), np.random.default_rng([self.seed, int(name[1:])])
        blocks = [np.array(np.meshgrid(*np.transpose(corners))).reshape(3, -1).T for corners in self.obstacles]
        block_boxes = np.reshape([box_around(camera, corners) for corners in blocks], (-1, 4))
        block_places = np.reshape([corners.mean(axis=0)[:2] for corners in blocks], (-1, 2))
        kept, errors, frames = np.exp(-1 / (self.fps * self.jitter_s)), rng.normal(size=(self.people, 4)), []
        for time_s in self.times_s:
            places = self.places(time_s)
            whole = box_around(camera, person_points(places, self.heights_m))
            ranges = np.linalg.norm(np.concatenate([places, block_places]) - camera.centre_m[:2], axis=1)
            errors = kept * errors + np.sqrt(1 - kept**2) * rng.normal(size=errors.shape)
            rows = []
            for person, box in enumerate(whole):
                part = _visible_part(box, np.concatenate([whole, block_boxes])[ranges < ranges[person]])
                if part is not None and rng.random() > self.missed:
                    rows.append(part + errors[person] * self.jitter * (box[3] - box[1]))
            false_places = rng.uniform(self.bounds[:2], self.bounds[2:], (rng.poisson(self.false_boxes), 2))
            boxes = np.reshape([*rows, *box_around(camera, person_points(false_places))], (-1, 4))
            inside = boxes.clip(0, np.tile(camera.size_px, 2))
            shown = np.prod(inside[:, 2:] - inside[:, :2], axis=1) > 0.4 * np.prod(boxes[:, 2:] - boxes[:, :2], axis=1)
            frames.append(np.column_stack([inside, rng.uniform(0.7, 0.95, len(boxes))])[shown])
        return frames

    def write(self, folder: Path, boxes: dict[str, list[Array]] | None = None) -> Path:
        """As a recording with its truth. `boxes` take the place of some cameras' own."""
        folder.mkdir(exist_ok=True)
        (folder / "site.toml").write_text(tomli_w.dumps(self.table))
        for name in self.site.cameras:
            frames = (boxes or {}).get(name) or self.boxes(name)
            lines = [
                f"{number},-1,{left:.1f},{top:.1f},{right - left:.1f},{bottom - top:.1f},{score:.2f}\n"
                for number, frame in enumerate(frames, 1)
                for left, top, right, bottom, score in frame
            ]
            (folder / f"{name}.txt").write_text("".join(lines))
        rows = [(time_s, n, *place) for time_s in self.times_s for n, place in enumerate(self.places(time_s))]
        np.savetxt(folder / "truth.csv", rows, "%.4f,%d,%.3f,%.3f", header="time,id,x,y", comments="")
        return folder


def street(seed: int = 0, **changes: object) -> BoxScene:
    """One small, distant camera with a rough detector, over a crossing with a sign and a low wall."""
    scene = {
        "people": 8,
        "bounds": (-6, 16, 6, 30),
        "cameras": [looking((0, 0, 7), (0, 21, 0.5), (768, 576), 1100)],
        "seconds": 60,
        "fps": 7,
        "speed_m_s": 1.3,
        "jitter": 0.04,
        "missed": 0.08,
        "false_boxes": 0.1,
        "obstacles": [((-0.3, 14, 0), (0.3, 14.1, 3.2)), ((2, 19, 0), (5, 19.2, 0.8))],
    }
    return BoxScene(**scene | changes, seed=seed)
