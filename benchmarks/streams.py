"""A real RTSP server on loopback, with ffmpeg as its camera. Needs both `mediamtx` and `ffmpeg` on the PATH."""

from __future__ import annotations

import json
import socket
import subprocess
import time
from pathlib import Path

PASSWORD = "hunter2!"


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class RtspCamera:
    """Plays `video` in a loop. `pace` below 1 sends its frames more slowly than their stamps claim."""

    def __init__(self, folder: Path, video: Path, pace: float = 1.0) -> None:
        self._video, self._pace, self._port, self._config = video, pace, free_port(), folder / "mediamtx.yml"
        self.source = f"rtsp://viewer:${{CAMERA_PASSWORD}}@127.0.0.1:{self._port}/camera"
        users = [
            {"user": "any", "permissions": [{"action": "publish"}]},
            {"user": "viewer", "pass": PASSWORD, "permissions": [{"action": "read"}]},
        ]
        settings = {"rtspAddress": f"127.0.0.1:{self._port}", "rtspTransports": ["tcp"], "logLevel": "error"}
        settings |= dict.fromkeys(("rtmp", "hls", "webrtc", "srt"), False)
        self._config.write_text(json.dumps(settings | {"authInternalUsers": users, "paths": {"camera": {}}}))

    def __enter__(self) -> RtspCamera:
        self._processes = [subprocess.Popen(["mediamtx", self._config], cwd=self._config.parent)]
        while self._processes[0].poll() is None:
            with socket.socket() as probe:
                if probe.connect_ex(("127.0.0.1", self._port)) == 0:
                    break
            time.sleep(0.02)
        reading = ["-readrate", str(self._pace), "-stream_loop", "-1", "-i", self._video]
        sending = ["-c", "copy", "-f", "rtsp", "-rtsp_transport", "tcp", f"rtsp://127.0.0.1:{self._port}/camera"]
        self._processes.append(subprocess.Popen(["ffmpeg", "-nostdin", "-v", "fatal", *reading, *sending]))
        return self

    def __exit__(self, *_: object) -> None:
        for process in self._processes:
            process.kill()
            process.wait()
