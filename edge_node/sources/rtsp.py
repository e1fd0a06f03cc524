"""A network camera, through Jetson's hardware decoder where OpenCV has it, and else through FFmpeg."""

from __future__ import annotations

import os
import re
import time
from pathlib import Path
from urllib.parse import quote

import cv2

from common.observations import Array
from common.secrets import host_of, with_secrets
from common.site import CameraConfig
from edge_node.sources.capture import SourceError
from edge_node.sources.stream_clock import StreamClock
from edge_node.sources.video import ONE_THREAD

TEGRA_RELEASE = Path("/etc/nv_tegra_release")
OPEN_TIMEOUT_MS, READ_TIMEOUT_MS = 5000, 2000
# FFmpeg would else watch the stream for some seconds before it gives the first frame.
FFMPEG_OPTIONS = "rtsp_transport;tcp|analyzeduration;200000|fpsprobesize;0"


def jetson_pipelines(address: str) -> list[str]:
    if not (TEGRA_RELEASE.exists() and re.search(r"GStreamer:\s+YES", cv2.getBuildInformation())):
        return []
    location = quote(address, safe=":/?&=@%[]+,;")  # no quote or ! is left to end the property or the element
    return [
        f'rtspsrc location="{location}" latency=100 protocols=tcp tcp-timeout={READ_TIMEOUT_MS * 1000} '
        f"! rtp{codec}depay ! {codec}parse ! nvv4l2decoder ! nvvidconv ! video/x-raw,format=BGRx "
        "! videoconvert ! video/x-raw,format=BGR ! appsink drop=true max-buffers=1 sync=false"
        for codec in ("h264", "h265")
    ]


class RtspCapture:
    lens: CameraConfig | None = None

    def __init__(self, source: str) -> None:
        address, self._host, self._clock = with_secrets(source), host_of(source), StreamClock()
        os.environ.setdefault("OPENCV_FFMPEG_CAPTURE_OPTIONS", FFMPEG_OPTIONS)
        limits = [cv2.CAP_PROP_OPEN_TIMEOUT_MSEC, OPEN_TIMEOUT_MS, cv2.CAP_PROP_READ_TIMEOUT_MSEC, READ_TIMEOUT_MS]
        ways: list[tuple] = [
            (pipeline, cv2.CAP_GSTREAMER, [], "Jetson's decoder") for pipeline in jetson_pipelines(address)
        ]
        for what, backend, options, decoder in [*ways, (address, cv2.CAP_FFMPEG, limits + ONE_THREAD, "FFmpeg")]:
            self._capture, self.description = (
                cv2.VideoCapture(what, backend, options),
                f"{self._host} through {decoder}",
            )
            # A pipeline for the wrong codec may open, and then give nothing.
            if self._capture.isOpened() and (backend == cv2.CAP_FFMPEG or self._capture.read()[0]):
                return
            self._capture.release()
        raise SourceError(f"can't open the stream at {self._host}; check its address, password and network")

    def read(self) -> tuple[float, Array]:
        found, image = self._capture.read()
        if not found:
            raise SourceError(f"the stream at {self._host} broke off; check the camera and the network")
        return self._clock.captured_s(self._capture.get(cv2.CAP_PROP_POS_MSEC) / 1000, time.monotonic()), image

    def close(self) -> None:
        self._capture.release()
