PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test setup

demo: setup
	$(BIN)/alcie reproduce parameters/quick.yaml

test: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/pytest

setup: .venv/.ready

.venv/.ready: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -e '.[test]'
	sh scripts/wordnet.sh $(BIN)/python
	touch $@
