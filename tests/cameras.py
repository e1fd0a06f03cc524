"""A site with one calibrated camera, for tests that also run on Python 3.8."""

import numpy as np

from common.site import Site

LENS = {"size": (640, 480), "matrix": ((500, 0, 320), (0, 500, 240), (0, 0, 1)), "distortion": (-0.2, 0.1, 0, 0, -0.05)}
PERSON = {"length": 0.5, "width": 0.5, "height": 1.75}


def site_with(height=2.5, pitch=0.3, objects=None, folder=None, **camera):
    """The camera `c` stands over the origin and looks along y, `pitch` radians down."""
    pose = {"rotation": (np.pi / 2 + pitch, 0, 0), "translation": (0, height * np.cos(pitch), height * np.sin(pitch))}
    cameras = {"c": {**LENS, **pose, **camera}}
    site = Site(bounds=(-5, 0, 5, 10), objects=objects or {"person": PERSON}, cameras=cameras)
    if folder:
        site._folder = folder
    return site
