"""A graph's reference: one input and the outputs that are right for it, stored beside it in the model folder."""

from __future__ import annotations

import zipfile
from pathlib import Path
from typing import Callable

import numpy as np

from common.errors import UserError
from common.observations import Array

TOLERANCE = 0.01  # of a channel's largest value
BLOCK_PX = 10

Run = Callable[[Array], "list[Array]"]


def reference_file(graph: Path) -> Path:
    return graph.with_suffix(".reference.npz")


def pattern(size_px: tuple[int, int]) -> Array:
    """Random blocks (1, height, width, 3), so that no picture of the site travels with a model."""
    blocks = np.random.default_rng(0).integers(0, 256, (size_px[1] // BLOCK_PX + 1, size_px[0] // BLOCK_PX + 1, 3))
    return blocks.astype(np.uint8).repeat(BLOCK_PX, 0).repeat(BLOCK_PX, 1)[None, : size_px[1], : size_px[0]].copy()


def write_reference(graph: Path, image: Array, outputs: list[Array]) -> None:
    np.savez_compressed(reference_file(graph), image, *outputs)


def read_reference(graph: Path) -> tuple[Array, list[Array]]:
    try:
        with np.load(reference_file(graph)) as file:
            image, *outputs = (file[f"arr_{number}"] for number in range(len(file.files)))
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        raise UserError(f"{reference_file(graph)} is missing or broken; copy the whole model folder") from None
    return image, outputs


def _scales(output: Array) -> Array:
    """A box detector has pixels and scores in one table, whose shorter side is the channels. Scores count against 1."""
    sizes = np.abs(output)
    if output.ndim != 3:
        return sizes.max() + 1e-9
    return np.maximum(sizes.max(axis=1 + int(output.shape[2] > output.shape[1]), keepdims=True), 1.0)


def deviation(run: Run, reference: tuple[Array, list[Array]]) -> float:
    """The largest error as a share of its channel's largest value. Infinite for NaN or a wrong shape."""
    got, wanted = run(reference[0]), reference[1]
    if [each.shape for each in got] != [each.shape for each in wanted]:
        return np.inf
    shares = [(np.abs(a - b) / _scales(b)).max() for a, b in zip(got, wanted)]
    return float(np.nan_to_num(shares, nan=np.inf).max())
