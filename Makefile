PYTHON ?= python3
BIN := .venv/bin
LOWEST := .venv/lowest

.PHONY: run take serve test lowest lint bench

run: .venv/core.installed  ## Compare a fixed form, screening forms and adaptive tests
	@$(BIN)/cat-engine compare

take: .venv/core.installed  ## Take a test in the terminal
	@$(BIN)/cat-engine take

serve: .venv/server.installed  ## Take the practice test in a browser
	@$(BIN)/cat-engine serve --design practice --invite Guest

test: .venv/test.installed
	$(BIN)/python -m compileall -q cat_engine  # many tests start a process
	OMP_NUM_THREADS=1 $(BIN)/pytest -n auto --dist worksteal  # one worker a core, so one thread a worker

lowest: .venv/test.installed  ## The smoke test, at the oldest versions that pyproject.toml allows
	$(BIN)/uv venv --quiet --clear --python $(BIN)/python $(LOWEST)
	$(BIN)/uv pip install --quiet --python $(LOWEST) --resolution lowest-direct --editable ".[server]"
	$(BIN)/uv pip install --quiet --python $(LOWEST) httpx hypothesis pytest
	$(LOWEST)/bin/pytest tests/test_smoke.py

lint: .venv/test.installed .venv/lint.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/test.installed .venv/bench.installed
	$(BIN)/python -m simulations.benchmarks

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.PRECIOUS: .venv/%.installed
.venv/%.installed: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --editable ".$(if $(filter core,$*),,[$*])"
	@touch $@
