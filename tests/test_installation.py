"""A bare install, outside the checkout, runs the demo."""

import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.processes import Served
from sigmatrack.commands.tracking import DEMO
from tests.commands import eventually

ROOT = Path(__file__).parents[1]


def test_the_demo_is_under_3_mb():
    assert sum(path.stat().st_size for path in DEMO.rglob("*")) < 3_000_000


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_from_a_bare_install(tmp_path, source):
    requirement = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True)
        requirement = next(tmp_path.glob("*.whl"))
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run([tmp_path / "venv/bin/pip", "install", "-q", requirement], check=True)
    assert not list(tmp_path.glob("venv/lib/*/site-packages/torch"))
    (tmp_path / "common.py").write_text("raise SystemExit('the working folder must not hide our packages')")
    with Served("demo", program=[tmp_path / "venv/bin/sigmatrack"], cwd=tmp_path) as demo:
        eventually(lambda: len(demo.get("tracks")["tracks"]) == 6)
        assert demo.stop() == 0
