"""Cameras in, positions on a map out, each with an uncertainty that can be trusted."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from common.errors import UserError
    from common.manifest import tracker_settings
    from common.settings import Noise, TrackerSettings
    from common.site import Site, load_site
    from fusion_server.motion.model import MotionModel
    from sigmatrack.track import Track
    from sigmatrack.tracker import Tracker

__all__ = [
    "MotionModel",
    "Noise",
    "Site",
    "Track",
    "Tracker",
    "TrackerSettings",
    "UserError",
    "load_site",
    "tracker_settings",
]

_HOMES = {
    "MotionModel": "fusion_server.motion.model",
    "Noise": "common.settings",
    "Site": "common.site",
    "Track": "sigmatrack.track",
    "Tracker": "sigmatrack.tracker",
    "TrackerSettings": "common.settings",
    "UserError": "common.errors",
    "load_site": "common.site",
    "tracker_settings": "common.manifest",
}


def __getattr__(name: str) -> Any:
    """Import on first use, so that `--help` is quick and a node's Python 3.8 never meets the tracker."""
    if name not in _HOMES:
        raise AttributeError(f"module 'sigmatrack' has no attribute {name!r}")
    return getattr(import_module(_HOMES[name]), name)
