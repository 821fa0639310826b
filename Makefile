PYTHON ?= python3
BIN := .venv/bin

.PHONY: run take test lint bench

run: .venv/core.installed  ## Compare a fixed form, screening forms and adaptive tests
	@$(BIN)/cat-engine compare

take: .venv/core.installed  ## Take a test in the terminal
	@$(BIN)/cat-engine take

test: .venv/test.installed
	$(BIN)/pytest -n auto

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
