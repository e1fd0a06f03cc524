"""The tracker: frames in, tracks out. It has no clock, socket or file, and `docs/tracker.md` explains its method.

The rest of the project uses only the names here, and the plain arithmetic of `kalman` and `matrix`.
"""

from sigmatrack_server.tracking.admission import admit_arrays, admit_objects
from sigmatrack_server.tracking.buffer import CommitHook, ReorderBuffer
from sigmatrack_server.tracking.cameras import Cameras
from sigmatrack_server.tracking.constants import Priors
from sigmatrack_server.tracking.engine import Engine
from sigmatrack_server.tracking.forecast import Forecast, Motion
from sigmatrack_server.tracking.live_view import LiveView
from sigmatrack_server.tracking.records import NO_CAMERA, Alignment, Detections, Frame, Tracks
from sigmatrack_server.tracking.sampling import Sampler, Span, check_rate, track
from sigmatrack_server.tracking.smoothing import smooth
from sigmatrack_server.tracking.watermark import Watermark

__all__ = [
    "NO_CAMERA",
    "Alignment",
    "Cameras",
    "CommitHook",
    "Detections",
    "Engine",
    "Forecast",
    "Frame",
    "LiveView",
    "Motion",
    "Priors",
    "ReorderBuffer",
    "Sampler",
    "Span",
    "Tracks",
    "Watermark",
    "admit_arrays",
    "admit_objects",
    "check_rate",
    "smooth",
    "track",
]
