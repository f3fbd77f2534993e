# Each target makes the virtual environment that it needs. Pass options in ARGS:
#   make test ARGS="-k joins"      make bench ARGS="tpch --scale 0.1 --parquet"

PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
# Ray's defaults contact outside addresses, so it starts only where there is nothing but loopback.
ISOLATED := $(BIN)/python -m benchmarks.cluster.isolated

.PHONY: demo test cluster-test lint bench techniques scripts server cluster sqllogictest stress

demo: $(VENV)/.product
	$(BIN)/headrace demo

test: $(VENV)/.dev
	$(BIN)/pytest -n auto $(ARGS)

cluster-test: $(VENV)/.cluster
	$(ISOLATED) $(BIN)/pytest tests/cluster $(ARGS)

lint: $(VENV)/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

bench: $(VENV)/.dev
	$(BIN)/python -m benchmarks.speed $(ARGS)

techniques: $(VENV)/.dev
	$(BIN)/python -m benchmarks.techniques

scripts: $(VENV)/.dev
	$(BIN)/python -m benchmarks.scripts

server: $(VENV)/.dev
	$(BIN)/python -m benchmarks.server

cluster: $(VENV)/.cluster
	$(ISOLATED) $(BIN)/python -m benchmarks.cluster $(ARGS)

sqllogictest: $(VENV)/.dev
	$(BIN)/python -m benchmarks.sqllogictest $(ARGS)

stress: $(VENV)/.dev
	$(BIN)/python -m benchmarks.stress $(ARGS)

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.product: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable .
	touch $@

$(VENV)/.dev: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[dev]"
	touch $@ $(VENV)/.product

$(VENV)/.cluster: $(VENV)/.dev
	$(BIN)/pip install --quiet --disable-pip-version-check --editable ".[ray]" "moto[server]"
	touch $@
