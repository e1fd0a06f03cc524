"""The shapes that a kind's body may take, as points on its outline."""

from __future__ import annotations

import numpy as np

from sigmatrack_common.observations import Array
from sigmatrack_common.site import ObjectKind

# A body is a stack of level rings. Each is given by its height and its size, as shares of the kind's.
STANDING = [(0.0, 0.2), (0.45, 1.2), (0.8, 1.2), (1.0, 0.5)]  # feet, hands, shoulders, head
BENT = [(0.0, 0.9), (0.45, 1.6), (0.65, 0.8)]  # or sitting
VEHICLE = [(0.0, 0.9), (0.5, 1.0), (1.0, 0.7)]  # wheels, body, roof

AROUND = np.exp(2j * np.pi * np.arange(8) / 8)
ROUND = AROUND / 2
SQUARE = np.array([4 + 5j, 5 + 4j, 5 - 4j, 4 - 5j, -4 - 5j, -5 - 4j, -5 + 4j, -4 + 5j]) / 10  # with rounded corners
RINGS, HEADINGS, LYING_HEADINGS = len(STANDING), 12, 4


def _body(rings: list[tuple[float, float]], outline_m: Array, height_m: float) -> Array:
    """`outline_m` is the footprint, as complex numbers x + iy."""
    levels, sizes = np.resize(rings, (RINGS, 2)).T[..., None]
    across = sizes * outline_m
    return np.stack(np.broadcast_arrays(across.real, across.imag, levels * height_m), axis=-1).reshape(-1, 3)


def _turned(length_m: float, width_m: float, headings: int) -> Array:
    """An oblong footprint at so many headings. Half a turn is enough, since front and back look alike."""
    oblong_m = length_m * SQUARE.real + 1j * width_m * SQUARE.imag
    return oblong_m * np.exp(1j * np.pi * np.arange(headings) / headings)[:, None]


def bodies_of(size: ObjectKind) -> Array:
    """Points (shapes, points, 3) about the middle of the footprint.

    An upright body stands, which is its first shape, or is bent, or lies. Any other points some way.
    """
    if not size.upright:
        return np.array([_body(VEHICLE, each, size.height) for each in _turned(size.length, size.width, HEADINGS)])
    width_m = (size.length + size.width) / 2
    on_its_feet = [_body(rings, width_m * ROUND, size.height) for rings in (STANDING, BENT)]
    lying = [_body(VEHICLE, each, width_m / 2) for each in _turned(size.height, width_m, LYING_HEADINGS)]
    return np.array(on_its_feet + lying)
