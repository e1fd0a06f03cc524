"""From a single-object network's five values to a Gaussian on the floor.

The values are the position as shares of the bounds, then (l_xx, l_yx, l_yy) of a factor L in metres. Squares are
taken here and not in the graph, where they could overflow FP16. This is plain arithmetic, so training runs it on
tensors.
"""

from __future__ import annotations

from typing import Any, Sequence

import numpy as np

from sigmatrack_common.ignored import Ignored
from sigmatrack_common.manifest import Manifest
from sigmatrack_common.observations import Array, pack_objects
from sigmatrack_common.site import Site
from sigmatrack_edge.detection.adapters import unknown_camera

LEAST_VARIANCE_M2 = 1e-4  # Samplawski et al. add the identity, in cm^2


def gaussian(values: Any, bounds: Sequence[float]) -> tuple[tuple[Any, Any], tuple[Any, Any, Any, Any]]:
    """The mean (x, y) and the covariance (xx, xy, yx, yy) for values of shape (5, ...)."""
    across, up, l_xx, l_yx, l_yy = values
    mean = bounds[0] + across * (bounds[2] - bounds[0]), bounds[1] + up * (bounds[3] - bounds[1])
    xy = l_xx * l_yx
    return mean, (l_xx * l_xx + LEAST_VARIANCE_M2, xy, xy, l_yx * l_yx + l_yy * l_yy + LEAST_VARIANCE_M2)


class SingleAdapter:
    """The cameras' adapters are in the graph, which has a row of output for each."""

    def __init__(self, site: Site, name: str, manifest: Manifest) -> None:
        if name not in manifest.views:
            raise unknown_camera(name, "has no adapter in the model")
        self.view, self._bounds = manifest.views[name], manifest.bounds or site.bounds
        self.shrunk_px = manifest.graphs[self.view.graph].size
        self.size_px = self.view.size or self.shrunk_px
        self._kind, self._ignored = site.kinds.index(manifest.objects[0]), Ignored(site, name)

    def of_values(self, values: Array, caution: float = 1.0) -> Array:
        mean, covariance = gaussian(values.tolist(), self._bounds)
        covariances = caution * self.view.recalibrated(np.reshape(covariance, (1, 2, 2)))
        return pack_objects(np.array([mean]), covariances, kinds=self._kind)

    def to_input(self, image: Array) -> Array:
        return image[None]

    def objects(self, outputs: list[Array], caution: float) -> Array:
        return self._ignored.removed_from(self.of_values(outputs[0][0, self.view.row], caution))
