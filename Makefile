# Each target sets up its own environment, and again when pyproject.toml changes.
PYTHON ?= python3
BIN := $(if $(filter Windows_NT,$(OS)),Scripts,bin)
TEST := .venv-test/$(BIN)

.PHONY: demo docs test test-slow lint test-installed test-device environments wheel

demo: .venv/installed
	.venv/$(BIN)/python tools/train.py -c configs/vgg16.yaml

docs: .venv-docs/installed
	.venv-docs/$(BIN)/python -m mkdocs build

# The tests start hundreds of processes, each of which would compile the source if Python is told to keep no bytecode.
test: .venv-test/installed
	$(TEST)/python -m compileall -q readers zoo
	$(TEST)/python -m pytest -n 2 --dist worksteal -m "not slow"

test-slow: .venv-test/installed
	$(TEST)/python -m pytest -n 2 --dist worksteal -m slow

lint: .venv-test/installed
	$(TEST)/ruff check .
	$(TEST)/ruff format --check .
	$(TEST)/mypy
	$(TEST)/lint-imports

# The GPU code, on a plug-in device that g++ builds. Paddle loads it on import, so it has a run of its own.
test-device: .venv-test/installed
	$(TEST)/python -m pytest tests/device -n 2 --dist worksteal

# The wheel as users install it, once with each build of Paddle.
test-installed: environments
	$(TEST)/python -m pytest tests/installed -n 2 --dist loadfile

environments: .venv-test/installed .venv-cpu/wheel .venv-gpu/wheel

# Through the source archive, and from a copy: the file list of an editable install would hide what is left out.
wheel: .venv-build/installed
	rm -rf dist .venv-build/source
	mkdir .venv-build/source
	cp -R LICENSE README.md pyproject.toml setup.py benchmarks configs readers zoo .venv-build/source
	.venv-build/$(BIN)/python -m build --quiet --outdir dist .venv-build/source

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	.venv/$(BIN)/python -m pip install --quiet -e ".[cpu]"
	touch $@

.venv-test/installed: pyproject.toml
	$(PYTHON) -m venv .venv-test
	$(TEST)/python -m pip install --quiet -e ".[cpu,dev,bench]"
	touch $@

.venv-docs/installed: pyproject.toml
	$(PYTHON) -m venv .venv-docs
	.venv-docs/$(BIN)/python -m pip install --quiet "mkdocs>=1.6,<2" "mkdocs-material>=9.5"
	touch $@

.venv-build/installed:
	$(PYTHON) -m venv .venv-build
	.venv-build/$(BIN)/python -m pip install --quiet "build>=1.4"
	touch $@

# These hold nothing but what the wheel declares, with the extra that the text encoders need.
.venv-cpu/wheel .venv-gpu/wheel: .venv-%/wheel: wheel
	test -d .venv-$* || $(PYTHON) -m venv .venv-$*
	.venv-$*/$(BIN)/python -m pip install --quiet --no-deps --force-reinstall dist/*.whl
	.venv-$*/$(BIN)/python -m pip install --quiet --no-compile "$$(ls dist/*.whl)[$*,text]"
