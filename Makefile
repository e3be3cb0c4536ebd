PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal

.PHONY: reference demo test test-slow test-peer lint

demo: .venv/has-core
	$(BIN)/trainkit fit recipes/demo.yaml --resume

test: .venv/has-test
	$(PYTEST) -m "not slow"

# The end-to-end tests: fresh processes, kills, MPI ranks, other instruction sets, the examples and an install.
test-slow: .venv/has-test
	$(PYTEST) -m slow

# The comparison with PyTorch, which nothing else needs.
test-peer: .venv/has-test .venv/has-peer
	$(BIN)/pytest -q tests/peer

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The files that are generated from the recipe's settings, the components' constructors and the ops' declarations.
reference: .venv/has-core
	$(BIN)/trainkit schema > docs/recipe.schema.json
	$(BIN)/trainkit schema --markdown > docs/recipe-reference.md
	$(BIN)/python scripts/write_stubs.py

.venv/has-core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/has-%: .venv/has-core
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
