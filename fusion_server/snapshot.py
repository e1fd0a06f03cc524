"""The live view at one instant. A snapshot never changes, and is serialised once however many clients read it."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import orjson

from common.observations import Array
from fusion_server.core import report as col


@dataclass(frozen=True)
class Snapshot:
    time_s: float
    report: Array
    newest: list[tuple[float, Array]]  # each camera's last frame: its time and its rows
    cameras: list[str]
    kinds: list[str]

    @cached_property
    def _content(self) -> dict[str, Any]:
        rows, cameras = self.report, self.cameras
        support = rows[:, col.CAMERAS].astype(int)
        names, ends = (
            np.array(cameras, object)[support[support >= 0]].tolist(),
            (support >= 0).sum(axis=1).cumsum().tolist(),
        )
        ids, kinds = rows[:, [col.ID, col.KIND]].T.astype(int).tolist()
        tracks = [
            {
                "id": identity,
                "kind": self.kinds[kind],
                "x": x,
                "y": y,
                "vx": vx,
                "vy": vy,
                "covariance": ((xx, xy), (xy, yy)),
                "existence": existence,
                "cameras": names[start:end],
            }
            for identity, kind, start, end, existence, x, y, vx, vy, xx, xy, _, yy in zip(
                ids, kinds, [0, *ends], ends, *rows[:, col.EXISTENCE : col.FIXED_COLUMNS].T.tolist(), strict=False
            )
        ]
        frames = {name: time_s for name, (time_s, _) in zip(cameras, self.newest, strict=True) if time_s > -math.inf}
        return {"time": self.time_s, "tracks": tracks, "frames": frames}

    @cached_property
    def json(self) -> str:
        return orjson.dumps(self._content).decode()

    @cached_property
    def json_with_observations(self) -> str:
        """Also each camera's last observations, as rows of x, y, var_x, cov_xy, var_y."""
        frames = zip(self.cameras, self.newest, strict=True)
        observations = {name: rows[:, :5].astype("f4") for name, (_, rows) in frames}
        return orjson.dumps({**self._content, "observations": observations}, option=orjson.OPT_SERIALIZE_NUMPY).decode()
