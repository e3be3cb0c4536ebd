PYTHON ?= python3
BIN := .venv/bin

.PHONY: reference demo test test-peer lint

demo: .venv/has-core
	$(BIN)/trainkit fit recipes/demo.yaml --resume

test: .venv/has-test
	$(BIN)/pytest -q -n auto --maxprocesses 8 --dist worksteal

# The comparison with PyTorch, which nothing else needs.
test-peer: .venv/has-test .venv/has-peer
	$(BIN)/pytest -q tests/peer

lint: .venv/has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# The files that are generated from the recipe's settings and the components' constructors.
reference: .venv/has-core
	$(BIN)/trainkit schema > docs/recipe.schema.json
	$(BIN)/trainkit schema --markdown > docs/recipe-reference.md

.venv/has-core: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -e .
	touch $@

.venv/has-%: .venv/has-core
	$(BIN)/pip install -q -e ".[$*]"
	touch $@
