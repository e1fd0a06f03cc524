"""What is learned of one camera's boxes while it runs, by expectation-maximisation and without truth.

Some detectors draw a box around what they see of a body, and some around the whole of it. Furniture hides legs in some
parts of the picture. And a calibration from floor points may be wrong about how much upright things lean.
"""

from __future__ import annotations

import numpy as np

from sigmatrack_common.observations import Array

CELLS = 12  # along each side of the picture
PRIOR_BOXES = 20.0  # how many boxes a starting value is worth
MEMORY_BOXES = 1000.0  # after which an old one is forgotten
MOST_CUT = 0.5  # so that one still body that is shorter than its kind can't make itself ever surer of being cut off


class Shares:
    """The share of cases in which something holds, in each of some cells."""

    def __init__(self, prior: float, cells: int = 1) -> None:
        self._prior, self.values = prior, np.full(cells, prior)
        self._holding, self._cases = np.zeros(cells), np.zeros(cells)

    def count(self, holding: Array, failing: Array, cells: Array | None = None) -> None:
        """For each box, the probability that it is a case in which it holds, and that it is one in which it fails."""
        cells = np.zeros(len(holding), int) if cells is None else cells
        self._holding += np.bincount(cells, holding, len(self.values))
        self._cases += np.bincount(cells, holding + failing, len(self.values))

    def update(self) -> None:
        kept = MEMORY_BOXES / np.maximum(self._cases, MEMORY_BOXES)
        self._holding, self._cases = kept * self._holding, kept * self._cases
        self.values = (self._holding + PRIOR_BOXES * self._prior) / (self._cases + PRIOR_BOXES)


class BoxHabits:
    def __init__(self, size_px: tuple[int, int], cut_in_the_open: float, cut_when_covered: float) -> None:
        self._size_px = size_px
        self._open, self._covered = Shares(cut_in_the_open, CELLS * CELLS), Shares(cut_when_covered)
        self._plumb = Shares(1 / 2)

    @property
    def plumb(self) -> float:
        """The share of standing bodies that are in line with the picture's columns, however they should lean."""
        return float(self._plumb.values[0])

    def _causes(self, boxes: Array, covered: Array) -> tuple[Array, Array, Array]:
        """Each box's cell, and the chances that furniture cuts it off and that a nearer body does."""
        feet = np.column_stack([(boxes[:, 0] + boxes[:, 2]) / 2, boxes[:, 3]]) / self._size_px
        column, row = (feet * CELLS).clip(0, CELLS - 1).astype(int).T
        cells, by_cover = row * CELLS + column, covered**2
        by_furniture = (1 - by_cover) * np.minimum(self._open.values[cells], MOST_CUT)
        return cells, by_furniture, by_cover * np.minimum(self._covered.values, MOST_CUT)

    def cut(self, boxes: Array, covered: Array) -> Array:
        """The chance that each box ends above its body's feet, before its shape is looked at."""
        _, by_furniture, by_cover = self._causes(boxes, covered)
        return by_furniture + by_cover

    def count_cuts(self, boxes: Array, covered: Array, cut: Array) -> None:
        """`cut` is that chance once the shape was looked at."""
        cells, by_furniture, by_cover = self._causes(boxes, covered)
        if_cut, if_whole = cut / (by_furniture + by_cover), (1 - cut) / (1 - by_furniture - by_cover)
        self._open.count(if_cut * by_furniture, if_whole * (1 - covered**2 - by_furniture), cells)
        self._covered.count(if_cut * by_cover, if_whole * (covered**2 - by_cover))

    def count_leans(self, plumb: Array, leaning: Array) -> None:
        self._plumb.count(plumb, leaning)

    def update(self) -> None:
        """Take up what was counted. Until then, boxes are placed alike whether they come together or one by one."""
        for shares in (self._open, self._covered, self._plumb):
            shares.update()
