# Each target sets up its own environment, and again when pyproject.toml changes.
PYTHON ?= python3
BIN := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
TEST := .venv-test/$(BIN)

.PHONY: demo test lint

demo: .venv/installed
	.venv/$(BIN)/python tools/train.py -c configs/vgg16.yaml

test: .venv-test/installed
	$(TEST)/python -m pytest -n 2 --dist worksteal

lint: .venv-test/installed
	$(TEST)/ruff check .
	$(TEST)/ruff format --check .
	$(TEST)/mypy
	$(TEST)/lint-imports

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/$(BIN)/python -m pip install --quiet -e ".[cpu]"
	touch $@

.venv-test/installed: pyproject.toml
	$(PYTHON) -m venv .venv-test
	$(TEST)/python -m pip install --quiet -e ".[cpu,dev,bench]"
	touch $@
