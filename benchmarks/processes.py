"""Running a command that serves HTTP, for benchmarks and tests."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import httpx

SIGMATRACK = (sys.executable, "-m", "sigmatrack")


class Served:
    """`sigmatrack ARGUMENTS` on a free port, stopped as by Ctrl-C at the end of the `with` block."""

    def __init__(
        self, *arguments: object, program: Sequence[object] = SIGMATRACK, port: int = 0, **options: Any
    ) -> None:
        started, command = time.monotonic(), [*map(str, (*program, *arguments)), "--port", str(port)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options)
        lines = [self.process.stdout.readline().split() for _ in range(2)]
        if not all(lines):
            raise RuntimeError(f"{command} ended with status {self.process.wait()}")
        self.address, self.endpoint = lines[0][1], lines[1][3].rstrip(".")
        self.start_up_s = time.monotonic() - started

    def get(self, name: str) -> Any:
        return httpx.get(f"{self.address}api/v1/{name}").raise_for_status().json()

    def stop(self) -> int:
        self.process.send_signal(signal.SIGINT)
        try:
            return self.process.wait(15)
        finally:
            self.process.kill()
            self.process.stdout.close()

    def __enter__(self) -> Served:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()


def usage(pid: int) -> tuple[float, float]:
    """A process's CPU seconds, and its peak resident megabytes."""
    ticks = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    peak_kb = Path(f"/proc/{pid}/status").read_text().partition("VmHWM:")[2].split()[0]
    return sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK"), int(peak_kb) / 1024
