# `make run ARGS="algo=ppo"` passes overrides on; `make run TORCH=torch` takes the newest PyTorch.
PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin

.PHONY: run test test-slow lint

run: .venv/has-core
	$(BIN)/python train.py $(ARGS)

test: .venv/has-test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -m "not slow"

test-slow: .venv/has-test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -m slow

lint: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/has-core: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install "$(TORCH)" -e .
	touch $@

.venv/has-test: pyproject.toml | $(BIN)/pip
	$(BIN)/pip install "$(TORCH)" -e ".[test]"
	touch $@ .venv/has-core
