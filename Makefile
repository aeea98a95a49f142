PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

.PHONY: demo test test-cluster lint speed lock

demo: $(INSTALLED)
	$(BIN)/bench sweep sweeps/cpt_c_grid.yaml

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist worksteal --ignore tests/cluster

# A two-node cluster, and the short form of the fault script.
test-cluster: $(INSTALLED)
	$(BIN)/pytest tests/cluster

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

speed: $(INSTALLED)
	$(BIN)/python speed/cpt_step.py
	$(BIN)/python speed/sweep_overhead.py

# The lock file serves as constraints, so that each platform installs only what it needs of it.
$(INSTALLED): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("Python 3.11 or later is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	$(BIN)/python -m pip install --constraint requirements.lock --editable '.[dev]'
	@touch $@

# Pins what is installed in .venv. Upgrade there first, and run the tests.
lock:
	$(BIN)/python -m pip freeze --exclude-editable > requirements.lock
