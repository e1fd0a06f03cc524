PYTHON ?= python3
# A Python 3.8 for the node's tests: one on the PATH that runs, else pyenv's.
PYTHON38 ?= $(shell python3.8 -c 'import sys; print(sys.executable)' 2>/dev/null \
	|| ls -d "$$(pyenv root 2>/dev/null)"/versions/3.8*/bin/python 2>/dev/null | tail -n 1)
# The oldest and the newest Python that everything installs on. micromamba fetches them, unless you name your own.
# ONNX Runtime has no wheel for 3.15.
OLDEST_PYTHON ?= .venv-python3.10/bin/python
NEWEST_PYTHON ?= .venv-python3.14/bin/python
RECORDINGS ?= ../shared/recordings
BIN := .venv/bin
# Two workers of one thread each. A file's tests stay together, since they share trained models.
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest -q -n 2 --dist loadfile

.PHONY: demo test test-all lint test-py38 benchmarks demo-data

demo: .venv-demo/.installed
	.venv-demo/bin/sigmatrack demo

test: lint test-py38
	$(PYTEST)
	NUMBA_BOUNDSCHECK=1 $(PYTEST) tests/fusion_server/tracking tests/fusion_server/test_ingest.py tests/sigmatrack/test_tracker.py

test-all: test $(filter .venv-python%,$(OLDEST_PYTHON) $(NEWEST_PYTHON))
	OLDEST_PYTHON=$(OLDEST_PYTHON) NEWEST_PYTHON=$(NEWEST_PYTHON) $(PYTEST) -m slow

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

ifeq ($(PYTHON38),)
test-py38:
	@echo "No Python 3.8 found, so the node's tests run on $(PYTHON) only. Set PYTHON38 to run them on both."
else
test-py38: .venv-py38/.installed
	.venv-py38/bin/pytest -q tests/common tests/edge_node
endif

benchmarks: .venv/.peers
	$(BIN)/python -m benchmarks.accuracy $(RECORDINGS)
	$(BIN)/python -m benchmarks.speed $(RECORDINGS)
	$(BIN)/python -m benchmarks.load
	$(BIN)/python -m benchmarks.video $(RECORDINGS)

demo-data: .venv/.installed
	$(BIN)/python tools/make_demo.py $(RECORDINGS)/arena-fleet

.venv-demo/.installed: pyproject.toml
	$(PYTHON) -m venv .venv-demo
	.venv-demo/bin/pip install -q -e .
	touch $@

# The dependencies of TrackEval and Ultralytics would bring a second OpenCV, and Norfair's an old NumPy.
.venv/.installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e '.[dev]'
	$(BIN)/pip install -q --no-deps trackeval==1.3.0 ultralytics==8.4.190
	touch $@

.venv/.peers: .venv/.installed
	$(BIN)/pip install -q stonesoup==1.9.1 defusedxml pydeprecate
	$(BIN)/pip install -q --no-deps norfair==2.3.0 trackers==2.6.1 supervision==0.34.4
	touch $@

.venv-python%/bin/python:
	micromamba create -q -y -p $(CURDIR)/.venv-python$* -c conda-forge python=$*

.venv-py38/.installed: pyproject.toml
	$(PYTHON38) -m venv .venv-py38
	.venv-py38/bin/pip install -q --upgrade pip
	.venv-py38/bin/pip install -q -e '.[test]'
	touch $@
