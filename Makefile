PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses 2 --dist loadfile --no-loadscope-reorder
# pip would compile on one core. A few packages hold files for other Pythons, which it skips too.
COMPILE := $(BIN)/python -W ignore -m compileall -qq -j0 .venv/lib || true

.PHONY: demo check test lint setup

demo: .venv/.ready
	$(BIN)/alcie reproduce demo
	@printf '%s\n' '' 'Open the report, and then try one of these after `source .venv/bin/activate`:' \
	  '  alcie run demo --strategy uncertainty    # stores what the model is least sure of; takes seconds' \
	  "  alcie reproduce quick                    # both of the thesis's models, with all six strategies" \
	  '  alcie init products.csv                  # starts on a table of your own photographs'

check: lint
	$(PYTEST) -m 'not slow'

test: lint
	$(PYTEST)

lint: setup
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports --no-cache
	$(BIN)/mypy

# Tests start many processes, and where Python may write no bytecode each would compile the library anew.
setup: .venv/.tested
	$(BIN)/python -m compileall -q alcie

.venv/.tested: .venv/.ready
	$(BIN)/pip install --quiet --no-compile --no-deps -r lock/test.txt
	$(COMPILE)
	touch $@

.venv/.ready: pyproject.toml environment.yml $(wildcard lock/*.txt)
ifdef LIGHT
	$(LIGHT) env $(if $(wildcard .venv/conda-meta),update,create --yes) --quiet --prefix $(CURDIR)/.venv --file environment.yml
else
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --no-deps -r lock/torch.txt -r lock/packages.txt -e .
	$(COMPILE)
endif
	sh scripts/wordnet.sh $(BIN)/python
	touch $@
