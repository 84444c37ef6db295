# `make run ARGS="algo=ppo"` passes overrides on; `make run TORCH=torch` takes the newest PyTorch.
PYTHON ?= python3
TORCH ?= torch==2.13.0
BIN := .venv/bin
# Stops unless Python $(1) is one that pyproject.toml allows. $(2) is the advice.
supported = $(1) -c 'import sys; found = sys.version_info[:2]; sys.exit(None if (3, 11) <= found < (3, 14) else \
	"$(1) is Python %d.%d, and rlhf-lab needs 3.11 to 3.13. $(2): make $(MAKECMDGOALS) PYTHON=python3.12" % found)'

.PHONY: run test test-slow gpu-check lint docs

run: .venv/has-core
	$(BIN)/python train.py $(ARGS)

test: .venv/has-test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -m "not slow"

test-slow: .venv/has-test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist worksteal -m slow

gpu-check: .venv/has-test
	$(BIN)/python -m benchmarks.gpu_check

lint: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

docs: .venv/has-test
	$(BIN)/mkdocs build

$(BIN)/pip:
	@$(call supported,$(PYTHON),Name another)
	$(PYTHON) -m venv .venv || { rm -rf .venv; exit 1; }

.venv/has-core: pyproject.toml | $(BIN)/pip
	@$(call supported,$(BIN)/python,Remove .venv and name another)
	$(BIN)/pip install "$(TORCH)" -e .
	touch $@

.venv/has-test: pyproject.toml | $(BIN)/pip
	@$(call supported,$(BIN)/python,Remove .venv and name another)
	$(BIN)/pip install "$(TORCH)" -e ".[test]"
	touch $@ .venv/has-core
