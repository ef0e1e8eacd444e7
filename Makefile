PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: install demo test lint bench check-wheel

install: .venv/extras

demo: .venv/core
	$(BIN)/mien demo -o runs/demo

test: .venv/extras
	$(BIN)/pytest --numprocesses auto --dist loadfile

lint: .venv/extras
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

bench: .venv/core
	$(BIN)/python benchmarks/recurrent.py

# The wheel, without extras, runs the demo in a new environment outside the checkout.
check-wheel:
	scratch=$$(mktemp -d) && trap 'rm -rf "$$scratch"' EXIT && \
	$(PYTHON) -m venv $$scratch/env && \
	$$scratch/env/bin/pip wheel --quiet --no-deps --wheel-dir $$scratch . && \
	$$scratch/env/bin/pip install --quiet --no-compile --constraint constraints.txt $$scratch/*.whl && \
	cd $$scratch && env/bin/mien demo -o demo

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	touch $@

.venv/extras: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable ".[all,dev]"
	touch $@ .venv/core
