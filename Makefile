PYTHON ?= python3
BIN := .venv/bin
# Two workers on a CPU. Timed rounds need a GPU to themselves, so there the tests run in turn.
JOBS ?= $(if $(wildcard /dev/nvidiactl),0,2)
GPU_EXTRA := $(if $(wildcard /dev/nvidiactl),$(shell echo ,)triton)

.PHONY: run test lint

run: .venv/installed
	$(BIN)/kerneljudge leaderboard . $(if $(GPU_EXTRA),,--cases cases.txt)

test: .venv/installed
	$(BIN)/pytest -q -n $(JOBS)$(if $(filter 0,$(JOBS)),, --dist worksteal)

lint: .venv/installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable '.[dev$(GPU_EXTRA)]'
	touch $@
