PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile

.PHONY: demo check test lint setup

demo: .venv/.ready
	$(BIN)/alcie reproduce parameters/quick.yaml

check: lint
	$(PYTEST) -m 'not slow'

test: lint
	$(PYTEST)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

setup: .venv/.tested

.venv/.tested: .venv/.ready
	$(BIN)/pip install --quiet --no-deps -r lock/test.txt
	touch $@

.venv/.ready: pyproject.toml environment.yml $(wildcard lock/*.txt)
ifdef LIGHT
	$(LIGHT) env $(if $(wildcard .venv/conda-meta),update,create --yes) --quiet --prefix $(CURDIR)/.venv --file environment.yml
else
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps -r lock/torch.txt -r lock/packages.txt -e .
endif
	sh scripts/wordnet.sh $(BIN)/python
	touch $@
