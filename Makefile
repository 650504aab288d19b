PYTHON ?= python3
DATA ?= $(or $(FIRSTSEEN_DATA),../shared/data)
OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= $(PYTHON)
BIN := .venv/bin

.PHONY: demo test lint model scorecard bench fuzz faults installs

demo: .venv/installed
	$(BIN)/firstseen demo

test: lint
	$(BIN)/firstseen scan --no-record src/firstseen/simulation/demo-2.pcap.xz > /dev/null
	$(BIN)/pytest -q -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

model: .venv/installed
	$(BIN)/python -m firstseen.training.traffic

scorecard: .venv/installed-bench
	$(BIN)/python -m benchmarks.detection_scorecard --data $(DATA)
	$(BIN)/python -m benchmarks.formats_scorecard --data $(DATA)
	$(BIN)/python -m benchmarks.sensors_scorecard --data $(DATA)
	$(BIN)/python -m benchmarks.learning_scorecard --data $(DATA)
	$(BIN)/python -m benchmarks.simulated_scorecard --left-out

bench: .venv/installed-bench
	$(BIN)/python -m benchmarks.captures
	$(BIN)/python -m benchmarks.logs
	$(BIN)/python -m benchmarks.interfaces
	$(BIN)/python -m benchmarks.loop
	$(BIN)/python -m benchmarks.service
	$(BIN)/python -m benchmarks.cluster
	$(BIN)/python -m benchmarks.training --data $(DATA)

fuzz: .venv/installed-dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m benchmarks.fuzz

faults: .venv/installed-dev
	$(BIN)/python -m benchmarks.kills
	unshare --map-root-user --mount $(BIN)/python -m benchmarks.full_disk
	$(BIN)/python -m benchmarks.limits

installs: .venv/installed-dev
	benchmarks/installs.sh $(BIN)/uv $(OLDEST_PYTHON) $(NEWEST_PYTHON)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	@touch $@ .venv/installed
