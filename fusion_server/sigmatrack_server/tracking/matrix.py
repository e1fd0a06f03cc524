"""2 x 2 algebra on tuples, which compiled code keeps in registers. A matrix is (xx, xy, yx, yy)."""

from __future__ import annotations

import math

from sigmatrack_server.tracking.compiler import kernel
from sigmatrack_server.tracking.constants import DEGREES_OF_FREEDOM

Vec = tuple[float, float]
Mat = tuple[float, float, float, float]

ORIGIN = (0.0, 0.0)
ZERO = (0.0, 0.0, 0.0, 0.0)


@kernel
def clip(value: float, low: float, high: float) -> float:
    return min(max(value, low), high)


@kernel
def eye(scale: float) -> Mat:
    return scale, 0.0 * scale, 0.0 * scale, scale


@kernel
def add(a: Mat, b: Mat) -> Mat:
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]


@kernel
def scaled(a: Mat, factor: float) -> Mat:
    return a[0] * factor, a[1] * factor, a[2] * factor, a[3] * factor


@kernel
def transposed(a: Mat) -> Mat:
    return a[0], a[2], a[1], a[3]


@kernel
def symmetric(a: Mat) -> Mat:
    off = (a[1] + a[2]) / 2
    return a[0], off, off, a[3]


@kernel
def product(a: Mat, b: Mat) -> Mat:
    return a[0] * b[0] + a[1] * b[2], a[0] * b[1] + a[1] * b[3], a[2] * b[0] + a[3] * b[2], a[2] * b[1] + a[3] * b[3]


@kernel
def sandwich(outer: Mat, inner: Mat) -> Mat:
    """outer inner outer'"""
    return symmetric(product(product(outer, inner), transposed(outer)))


@kernel
def trace(a: Mat) -> float:
    return a[0] + a[3]


@kernel
def determinant(a: Mat) -> float:
    return a[0] * a[3] - a[1] * a[2]


@kernel
def inverse(a: Mat) -> Mat:
    return scaled((a[3], -a[1], -a[2], a[0]), 1 / determinant(a))


@kernel
def apply(a: Mat, v: Vec) -> Vec:
    return a[0] * v[0] + a[1] * v[1], a[2] * v[0] + a[3] * v[1]


@kernel
def moved(v: Vec, step: Vec, times: float) -> Vec:
    """v + times step"""
    return v[0] + times * step[0], v[1] + times * step[1]


@kernel
def minus(u: Vec, v: Vec) -> Vec:
    return u[0] - v[0], u[1] - v[1]


@kernel
def dot(u: Vec, v: Vec) -> float:
    return u[0] * v[0] + u[1] * v[1]


@kernel
def outer_of(u: Vec, v: Vec) -> Mat:
    """u v'"""
    return u[0] * v[0], u[0] * v[1], u[1] * v[0], u[1] * v[1]


@kernel
def outer(v: Vec) -> Mat:
    return outer_of(v, v)


@kernel
def mahalanobis(v: Vec, covariance: Mat) -> float:
    """The squared length of v in deviations."""
    return dot(v, apply(inverse(covariance), v))


@kernel
def variance_along(covariance: Mat, direction: Vec) -> float:
    """`direction` is a unit vector."""
    return dot(direction, apply(covariance, direction))


@kernel
def stretched(covariance: Mat, direction: Vec, along: float, across: float) -> Mat:
    """With its variances multiplied by one factor along a unit vector, and by another across it."""
    along, across = math.sqrt(along), math.sqrt(across)
    return sandwich(add(eye(across), scaled(outer(direction), along - across)), covariance)


@kernel
def whitened(v: Vec, covariance: Mat) -> Vec:
    """S^(-1/2) v, where the symmetric root of a 2 x 2 matrix is (S + |S|^(1/2) I) / (trace S + 2 |S|^(1/2))^(1/2)."""
    root = math.sqrt(determinant(covariance))
    return apply(scaled(inverse(add(covariance, eye(root))), math.sqrt(trace(covariance) + 2 * root)), v)


@kernel
def student_density(v: Vec, covariance: Mat) -> float:
    """Student's t, a Gaussian that is less surprised by outliers: (1 + v' S^-1 v / n)^-(n / 2 + 1) / (2 pi |S|^(1/2)).

    For n = 6 degrees of freedom the power is 4, which is multiplied out since `pow` would cost more than all the rest.
    """
    area = determinant(covariance)
    adjugate = covariance[3], -covariance[1], -covariance[2], covariance[0]
    tail = DEGREES_OF_FREEDOM * area / (DEGREES_OF_FREEDOM * area + dot(v, apply(adjugate, v)))
    return tail * tail * tail * tail / (2 * math.pi * math.sqrt(area))
