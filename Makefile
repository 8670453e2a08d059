PYTHON ?= python3
BIN := .venv/bin
# An environment made by uv has no pip. Compiling every module beforehand would take pip minutes.
INSTALL = $(if $(shell command -v uv),uv pip install --python $(BIN)/python,$(BIN)/python -m pip install --disable-pip-version-check --no-compile) --quiet
# Tests start Python hundreds of times, so it must keep its bytecode. Idle threads of numeric libraries spin.
TEST_ENV := PYTHONDONTWRITEBYTECODE= OPENBLAS_NUM_THREADS=1 OMP_NUM_THREADS=1
PYTEST := $(TEST_ENV) $(BIN)/python -m pytest --dist loadfile --no-loadscope-reorder
QUICK := not system and not flink and not kubernetes
COMPILE := $(BIN)/uv pip compile pyproject.toml --quiet --universal --no-header --python-version 3.11 --extra fast
INSTALL_LOWEST := $(BIN)/uv pip install --quiet --python .venv/lowest
# Those that lean most on libraries: parsing, files, codecs, config, HTTP and the numeric functions.
LOWEST_TESTS := tests/decode tests/sources tests/registry tests/api \
	$(patsubst %,tests/test_%.py,config fleet_config http_client calibration replay outcomes) \
	$(patsubst %,tests/outputs/test_%.py,metrics web) \
	$(patsubst %,tests/engine/test_%.py,allocation estimates likelihood stored_state weights_and_classes)

.PHONY: help demo test test-system lint jars kafka lock generated bench bench-alerts bench-labels bench-reviews bench-series bench-outcomes bench-scale bench-fleet bench-flink test-flink test-kubernetes test-lowest soak

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / {printf "make %-15s %s\n", $$1, $$2}' Makefile

demo: .venv/.runtime ## Watch a simulated spam filter degrade and recover; ARGS go to the command
	$(BIN)/monitor demo $(ARGS)

test: .venv/.dev ## Run the tests that need no server; ARGS go to pytest
	$(PYTEST) --numprocesses auto --maxprocesses 8 -m "$(QUICK)" $(ARGS)

# These tests spend much of their time waiting, so there are more workers than a small machine has cores.
test-system: .venv/.dev ## Run the tests that need Kafka, Prometheus, a browser or an install
	$(PYTEST) --numprocesses 4 -m "system and not flink" $(ARGS)

soak: .venv/.dev ## Twenty minutes of traffic, random kills and a broker restart
	$(BIN)/python -m tests.faults.soak $(ARGS)

test-flink: .venv/.dev ## Test the Flink job on a local cluster; fetches Flink once
	$(BIN)/python -m pytest -m flink tests/flink $(ARGS)

test-kubernetes: .venv/.dev ## Apply the manifests to an API server; needs kube-apiserver, kubectl and etcd
	$(BIN)/python -m pytest -m kubernetes tests/deploy $(ARGS)

test-lowest: .venv/.lowest ## Run part of the quick tests on the lowest versions that pyproject.toml allows
	$(TEST_ENV) .venv/lowest/bin/python -m pytest --numprocesses 2 -m "$(QUICK)" $(LOWEST_TESTS) $(ARGS)

lint: .venv/.dev ## Check style, types and the layers of imports
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict monitor
	$(BIN)/lint-imports --no-cache

jars: .venv/.dev ## Fetch the Java servers now, and not in the first system test that needs each
	$(BIN)/python -c 'from tests.harness import programs; programs.fetch_jars()'

kafka: .venv/.dev ## Run one Apache Kafka node on 127.0.0.1:9092; needs Java 17 and Maven
	$(BIN)/python -m tests.harness.run_broker

bench: .venv/.dev ## Compare CPU and memory with peers and the release, in rounds; needs Linux, JDK 17 and Maven
	$(BIN)/python -m benchmarks.peers $(ARGS)

bench-alerts: .venv/.bench ## Compare how fast, and how rarely falsely, alert methods page
	$(BIN)/python -m benchmarks.alerts $(ARGS)

bench-labels: .venv/.dev ## Measure estimates, onsets and canary verdicts on streams with late labels
	$(BIN)/python -m benchmarks.estimates
	$(BIN)/python -m benchmarks.onset slow uneven office backlog chargebacks sampled
	$(BIN)/python -m benchmarks.canary

bench-reviews: .venv/.ppi ## Measure what chosen reviews and a judge do for the estimates
	PYTHONPATH=.venv/ppi $(BIN)/python -m benchmarks.reviews $(ARGS)

bench-series: .venv/.runtime ## Measure memory, disk and speed with many series or classes
	$(BIN)/python -m benchmarks.series $(ARGS)

bench-outcomes: .venv/.dev ## Measure the memory of writing joined rows; ARGS="--data DIR" compares real ones with pandas
	$(BIN)/python -m benchmarks.outcomes $(ARGS)

bench-scale: .venv/.dev ## Measure long waits, light load, replay and floods; ARGS="--only steady" runs one part
	$(BIN)/python -m benchmarks.scale $(ARGS)

bench-fleet: .venv/.dev ## Compare many tasks in one process with a process for each; ARGS="--only fleet" runs one
	$(BIN)/python -m benchmarks.fleet $(ARGS)

bench-flink: .venv/.dev ## Compare the Flink job's CPU with the release's job and the single process
	$(BIN)/python -m benchmarks.flink $(ARGS)

generated: .venv/.dev ## Rewrite the files that are generated from the source
	$(BIN)/python -m config.generate

lock: $(BIN)/python ## Regenerate the lock files; ARGS=--upgrade moves the pins
	$(INSTALL) uv
	$(COMPILE) $(ARGS) --output-file requirements.lock
	$(COMPILE) $(ARGS) --extra registry --group dev --constraint requirements.lock --output-file requirements-dev.lock

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed; name one with PYTHON=")'
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/.runtime: requirements.lock pyproject.toml | $(BIN)/python
	$(INSTALL) --constraint requirements.lock --editable .
	@touch $@

.venv/.dev: requirements-dev.lock .venv/.runtime
	$(INSTALL) --requirement requirements-dev.lock
	@touch $@

# The test tools come second, at whatever versions fit, and may not move what is installed.
.venv/.lowest: pyproject.toml | .venv/.dev
	$(INSTALL) uv
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python .venv/lowest
	$(INSTALL_LOWEST) --resolution lowest-direct --all-extras --requirement pyproject.toml
	$(BIN)/uv pip freeze --quiet --python .venv/lowest > .venv/lowest/pins.txt
	$(INSTALL_LOWEST) --constraint .venv/lowest/pins.txt --editable . --group test
	@touch $@

.venv/.bench: .venv/.dev
	$(INSTALL) --constraint requirements-dev.lock river==0.27.0
	@touch $@

# It ships a package named `tests`, which would hide ours, so it gets a folder of its own.
.venv/.ppi: .venv/.dev
	$(INSTALL) --constraint requirements-dev.lock --target .venv/ppi ppi-python==0.2.3
	@touch $@
