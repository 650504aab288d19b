PYTHON ?= python3
DATA ?= $(or $(FIRSTSEEN_DATA),../shared/data)
OLDEST_PYTHON ?= python3.11
NEWEST_PYTHON ?= $(PYTHON)
FUZZ_MINUTES ?= 10
BIN := .venv/bin

.PHONY: demo test lint model lab scorecard bench fuzz faults installs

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
	$(BIN)/python -m firstseen.simulation.training

lab: .venv/installed-bench
	$(BIN)/python -m benchmarks.lab

scorecard: .venv/installed-bench
	$(BIN)/python -m benchmarks.accuracy.results --data $(DATA)
	$(BIN)/python -m benchmarks.accuracy.withheld_scorecard --data $(DATA)
	$(BIN)/python -m benchmarks.accuracy.cases_scorecard --data $(DATA)
	$(BIN)/python -m benchmarks.accuracy.filters_scorecard --data $(DATA)
	$(BIN)/python -m benchmarks.accuracy.target_lessons_scorecard --data $(DATA)
	$(BIN)/python -m benchmarks.accuracy.arrival_scorecard
	$(BIN)/python -m benchmarks.accuracy.formats_scorecard --data $(DATA)
	$(BIN)/python -m benchmarks.accuracy.sensors_scorecard --data $(DATA)
	$(BIN)/python -m benchmarks.accuracy.learning_scorecard --data $(DATA) --quick
	$(BIN)/python -m benchmarks.accuracy.simulated_scorecard --each 60

bench: .venv/installed-bench
	$(BIN)/python -m compileall -q src
	$(BIN)/python -m benchmarks.speed.loop
	$(BIN)/python -m benchmarks.speed.cluster
	$(BIN)/python -m benchmarks.speed.interfaces
	$(BIN)/python -m benchmarks.speed.service
	$(BIN)/python -m benchmarks.speed.captures
	$(BIN)/python -m benchmarks.speed.backbone
	$(BIN)/python -m benchmarks.speed.logs --data $(DATA)
	$(BIN)/python -m benchmarks.speed.tokenizers --data $(DATA)
	$(BIN)/python -m benchmarks.speed.backbone_port
	$(BIN)/python -m benchmarks.speed.console
	$(BIN)/python -m benchmarks.speed.training --data $(DATA)
	$(BIN)/python -m benchmarks.speed.history
	$(BIN)/python -m benchmarks.speed.crowded
	$(BIN)/python -m benchmarks.speed.service_alerts
	$(BIN)/python -m benchmarks.speed.explain

fuzz: .venv/installed-dev
	NUMBA_BOUNDSCHECK=1 $(BIN)/python -m benchmarks.faults.fuzz --minutes $(FUZZ_MINUTES)

faults: .venv/installed-dev
	$(BIN)/python -m benchmarks.faults.kills
	$(BIN)/python -m benchmarks.faults.upgrades
	$(BIN)/python -m benchmarks.faults.rough_day
	unshare --map-root-user --mount $(BIN)/python -m benchmarks.faults.full_disk
	$(BIN)/python -m benchmarks.faults.limits

installs: .venv/installed-dev
	benchmarks/faults/installs.sh $(BIN)/uv $(OLDEST_PYTHON) $(NEWEST_PYTHON)

$(BIN)/python:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	$(BIN)/python -m compileall -q src
	@touch $@

.venv/installed-%: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[$*]'
	$(BIN)/python -m compileall -q src
	@touch $@ .venv/installed
