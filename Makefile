PYTHON ?= python3
BIN := .venv/bin
PIP := $(BIN)/pip install --quiet --constraint constraints.txt

.PHONY: install demo test lint bench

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

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/core: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable .
	touch $@

.venv/extras: pyproject.toml constraints.txt | $(BIN)/pip
	$(PIP) --editable ".[all,dev]"
	touch $@ .venv/core
