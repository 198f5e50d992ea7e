PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
BENCH_VENV ?= .venv-bench
BENCH ?= $(filter-out harness,$(basename $(notdir $(wildcard benchmarks/*.py))))

.PHONY: test chaos demo bench lint format

test: $(VENV)/installed
	$(BIN)/pytest -q

chaos: $(VENV)/installed
	$(BIN)/python -m tests.chaos $(CHAOS)

demo: $(VENV)/installed
	$(BIN)/python -m examples.audit

bench: $(BENCH_VENV)/installed
	for name in $(BENCH); do $(BENCH_VENV)/bin/python -m benchmarks.$$name || exit; done

lint: $(VENV)/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy --strict batchjobs examples
	$(BIN)/lint-imports

format: $(VENV)/installed
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

$(VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[dev]"
	touch $@

$(BENCH_VENV)/installed: pyproject.toml
	$(PYTHON) -m venv $(BENCH_VENV)
	$(BENCH_VENV)/bin/pip install --quiet --disable-pip-version-check --editable ".[bench]"
	touch $@
