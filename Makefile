PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench

demo: .venv/.ready
	@$(BIN)/housecall demo

test: .venv/.dev-ready
	$(BIN)/pytest -n 2 $(ARGS)

lint: .venv/.dev-ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: .venv/.dev-ready
	$(BIN)/python -m benchmarks.overhead

.venv/.ready: pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(0 if sys.version_info >= (3, 11) else "Housecall needs Python 3.11 or newer. Try: make PYTHON=python3.11")'
	@echo "Installing Housecall into .venv (about a minute, once)"
	@$(PYTHON) -m venv .venv
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	@touch $@

# The tools, litellm and LangGraph are several times the size of Housecall itself, and the demo needs none of them.
.venv/.dev-ready: .venv/.ready
	@echo "Installing what the tests need (a few minutes, once)"
	@$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	@touch $@
