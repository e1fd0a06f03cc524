#!/usr/bin/env bash
# Installs this checkout into /opt/sigmatrack, with its user and its systemd units. Run it again to upgrade.
#   sudo deploy/install.sh node      a camera's node: no PyTorch and no server packages
#   sudo deploy/install.sh server    the server, and nodes too; needs Python 3.10
# DESTDIR puts everything under another root.
set -euo pipefail

role=${1:-}
root=${DESTDIR:-}
checkout=$(cd "$(dirname "$0")/.." && pwd)
home=$root/opt/sigmatrack
python=${PYTHON:-/usr/bin/python3}  # TensorRT's bindings exist for the system's Python alone
units=$root/etc/systemd/system

fail() { echo "error: $*" >&2; exit 1; }
pip() { "$home/bin/python" -m pip --disable-pip-version-check --quiet "$@"; }
imports() { "$home/bin/python" -c "import $1" 2>/dev/null; }

[[ $role == node || $role == server ]] || fail "say what to install: install.sh node, or install.sh server"
[[ -n $root || $(id -u) == 0 ]] || fail "this needs root; run it with sudo"
[[ $role == node ]] || "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' \
  || fail "the server needs Python 3.10; run it on another machine, or set PYTHON"
jetson=$([[ -e $root/etc/nv_tegra_release ]] && echo yes || true)
umask 022

if [[ -n $jetson ]]; then
  apt-get update -qq
  apt-get install -y -qq --no-upgrade build-essential python3-dev python3-venv python3-libnvinfer
  "$python" -c 'import cv2' 2>/dev/null || apt-get install -y -qq --no-upgrade nvidia-opencv
  "$python" -m venv --system-site-packages "$home"
else
  "$python" -m venv "$home" || fail "Python can't make an environment; install python3-venv"
fi
pip install --upgrade pip  # an old one would pick old wheels
if [[ -z $jetson ]]; then
  pip install 'opencv-python-headless>=4.8'
  pip install -r "$checkout/deploy/requirements-node.txt"
else
  # NVIDIA's OpenCV is built for NumPy 1, and pyzed needs NumPy 2 from Python 3.9 on. Only then must OpenCV give way.
  numpy='numpy<2'
  if [[ -e $root/usr/local/zed ]] && "$python" -c 'import sys; sys.exit(sys.version_info < (3, 9))'; then
    numpy='numpy>=2'
  fi
  pip install -r "$checkout/deploy/requirements-node.txt" "$numpy"
  if ! imports cv2; then
    echo "note: NVIDIA's OpenCV can't run beside pyzed's NumPy, so PyPI's stands in for it. It has no hardware decoder."
    pip install --ignore-installed --no-deps opencv-python-headless
  fi
  imports pycuda.driver || PATH=/usr/local/cuda/bin:$PATH pip install pycuda "$numpy" \
    || fail "pycuda did not build; install CUDA's compiler with: apt-get install nvidia-jetpack"
fi
if [[ $role == server ]]; then
  pip install -r "$checkout/deploy/requirements-server.txt" ${jetson:+"$numpy"}
fi
pip install --no-deps --force-reinstall "$checkout"
install -m 755 "$checkout/deploy/activate.sh" "$home/bin/sigmatrack-activate"
mkdir -p "$root/usr/local/bin"
ln -sf /opt/sigmatrack/bin/sigmatrack "$root/usr/local/bin/sigmatrack"

if ! imports pyzed.sl && [[ -e $root/usr/local/zed/get_python_api.py ]]; then
  (cd "$(mktemp -d)" && "$home/bin/python" "$root/usr/local/zed/get_python_api.py") || true
fi
imports pyzed.sl || echo "note: there is no pyzed, so a ZED gives raw frames only. For rectified ones, install its SDK and run this again."

getent passwd sigmatrack >/dev/null || useradd --system --user-group --no-create-home --shell /usr/sbin/nologin sigmatrack
for group in video render zed; do
  if getent group "$group" >/dev/null; then usermod --append --groups "$group" sigmatrack; fi
done
mkdir -p "$units"
install -m 644 "$checkout/deploy/sigmatrack.target" "$checkout/deploy/sigmatrack-node@.service" "$units"
[[ $role == node ]] || install -m 644 "$checkout/deploy/sigmatrack-server.service" "$units"
systemctl daemon-reload
systemctl try-restart sigmatrack.target
echo "Installed. Next, give this machine its site file, keys and model with: sigmatrack deploy"
