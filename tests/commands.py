"""Running commands in tests."""

import subprocess
import time

from benchmarks.processes import SIGMATRACK


def sigmatrack(*arguments, **options):
    return subprocess.run([*SIGMATRACK, *map(str, arguments)], capture_output=True, text=True, timeout=280, **options)


def eventually(condition, seconds=30):
    """The first true value of `condition()`."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.05)
    return value
