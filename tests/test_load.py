"""Hundreds of real sockets, with one node late. How fast it goes is for `benchmarks/` to say."""

import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.slow
def test_a_large_site_loses_no_message_and_no_track():
    command = [sys.executable, "-m", "benchmarks.load", "--seconds", "8", "--case", "large, one node late"]
    header, _, row = subprocess.check_output(
        command, text=True, timeout=200, cwd=Path(__file__).parents[1]
    ).splitlines()
    figures = dict(zip(*([cell.strip() for cell in line.split("|")] for line in (header, row))))
    assert figures["Dropped"] == "0"
    assert float(figures["MOTA"]) > 0.95
