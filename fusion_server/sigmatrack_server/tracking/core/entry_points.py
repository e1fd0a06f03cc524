"""The compiled functions that Python calls, each with the only types that it takes."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numba
import numpy as np
from numba import types

from sigmatrack_common.observations import OBJECT
from sigmatrack_server.tracking.compiler import compile_entry_points
from sigmatrack_server.tracking.core import admission, report, scans
from sigmatrack_server.tracking.core.allocation import empty_state
from sigmatrack_server.tracking.core.layout import dtype_of
from sigmatrack_server.tracking.core.state import Growth, TrailSample, estimates_of
from sigmatrack_server.tracking.records import Detections, Tracks


class EntryPoints(NamedTuple):
    step: Callable[..., int]
    read: Callable[..., int]
    admit_arrays: Callable[..., int]
    admit_objects: Callable[..., int]


def _given(dtype: np.dtype, axes: int = 1) -> Any:
    """An array from outside, which may lie anyhow in memory."""
    return types.Array(numba.from_dtype(dtype), axes, "A", readonly=True, aligned=False)


def _filled(dtype: np.dtype, axes: int = 1) -> Any:
    """A new array, which the function fills."""
    return types.Array(numba.from_dtype(dtype), axes, "C")


@functools.cache
def entry_points() -> EntryPoints:
    example, real, detection = empty_state(1, 1, 1, 1), np.dtype(float), Detections.dtype
    state, estimates = numba.typeof(example), numba.typeof(estimates_of(example))
    reported = _filled(Tracks.dtype), _filled(dtype_of(Growth)), _filled(dtype_of(TrailSample), 2)
    observed = _given(real, 2), _given(real, 3), _given(detection)
    signatures: dict[Callable[..., Any], tuple] = {
        scans.step: (state, types.int64, types.float64, _given(detection), types.boolean),
        report.read: (estimates, types.float64, *reported),
        admission.admit_arrays: (*observed, types.int64, _filled(detection)),
        admission.admit_objects: (_given(OBJECT), _given(detection), types.int64, _filled(detection)),
    }
    return EntryPoints(*compile_entry_points(signatures))
