PYTHON ?= python3
# The package index of another build of torch, such as the one without CUDA.
TORCH_INDEX ?=
BIN := .venv/bin
INSTALLED := .venv/.installed

RESULTS := $(patsubst results/%/sweep.json,%,$(wildcard results/*/sweep.json))
STORED := benchmark/shortcutbench/leaderboard/stored
FIGURES := bars front curve loss_against_c alpha_beta challenge parameters subsets
# A PNG of 256 colours takes a quarter of the space.
TO_PALETTE := import sys, PIL.Image as I; [I.open(f).convert("RGBA").quantize().save(f, optimize=True) for f in sys.argv[1:]]

.PHONY: demo test test-slow test-cluster test-rendering gpu-check lint tables figures leaderboard pins families speed lock

demo: $(INSTALLED)
	$(BIN)/bench sweep sweeps/cpt_c_grid.yaml

# Two workers fill two cores, and more threads would only wait for each other.
test test-slow: export OPENBLAS_NUM_THREADS = 1

test: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m 'not slow'

# Ray, the cluster, real data, and the tables of results/.
test-slow: $(INSTALLED)
	$(BIN)/pytest --numprocesses 2 --dist worksteal -m slow

# Those of the slow tests that start a cluster or kill processes.
test-cluster: $(INSTALLED)
	$(BIN)/pytest tests/cluster

# The report and MLflow's pages in Chromium, and tables in pdfLaTeX with booktabs. Install both first.
test-rendering: $(INSTALLED)
	$(BIN)/python -m pip install --quiet --constraint requirements.lock playwright
	$(BIN)/pytest tests/browser tests/latex

# With MINIATURE=1 the benchmarks are tiny. A simulator of a GPU can take the place of RUN_MODULE.
RUN_MODULE = $(BIN)/python -m

gpu-check: $(INSTALLED)
	NEEDS_GPU=1 $(RUN_MODULE) pytest tests/gpu
	PYTHONPATH=speed $(RUN_MODULE) gpu_vit
	PYTHONPATH=speed $(RUN_MODULE) text_lora --offline

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# tests/test_results.py fails when the committed files differ from these.
tables: $(INSTALLED)
	set -e; for name in $(RESULTS); do \
	  cp $$(find sweeps -name $$name.yaml) results/$$name/sweep.yaml; \
	  $(BIN)/bench table results/$$name > results/$$name/table.md; \
	  $(BIN)/bench table results/$$name --format latex > results/$$name/table.tex; \
	  baseline=$$(grep -qw erm results/$$name/table.md && echo --baseline erm || true); \
	  $(BIN)/bench table results/$$name --intervals $$baseline > results/$$name/intervals.md; \
	done

# Each whole report goes to runs/_reports/. Only the PNGs of the kinds in FIGURES are kept.
figures: $(INSTALLED)
	set -e; for name in $(RESULTS); do \
	  report=runs/_reports/$$name; kept=results/$$name/figures; \
	  $(BIN)/bench report results/$$name --all-figures --out $$report; \
	  rm -rf $$kept; mkdir $$kept; \
	  find $$report \( -name convergence.md $(FIGURES:%=-o -name '*-%*.png') \) -exec cp {} $$kept \; ; \
	  $(BIN)/python -c '$(TO_PALETTE)' $$kept/*.png; \
	done

# tests/leaderboard/test_stored.py fails when the committed files differ from these.
leaderboard: $(INSTALLED)
	rm -f $(STORED)/leaderboard.json
	mkdir -p results/benchmark
	$(BIN)/bench benchmark --stored $(STORED) --page runs/_reports/benchmark > results/benchmark/leaderboard.md
	$(BIN)/bench benchmark --format csv > results/benchmark/leaderboard.csv
	$(BIN)/bench benchmark --format latex > results/benchmark/leaderboard.tex
	$(BIN)/bench benchmark --settings > results/benchmark/tasks.md
	cp runs/_reports/benchmark/ranks-*.png results/benchmark
	$(BIN)/python -c '$(TO_PALETTE)' results/benchmark/*.png
	$(BIN)/python docs/list_leaders.py
	$(BIN)/python docs/list_methods.py

# Pins the defaults and loss curves of new plugins and versions.
pins: $(INSTALLED)
	$(BIN)/python tests/support/pins.py

# Writes the table of backbone families in docs/models.md.
families: $(INSTALLED)
	$(BIN)/python tests/support/families.py

# The first kind count their own CPU time, so two can run at once, unless they would share a GPU.
CPU_TIMED := cpt_step cpt_text data_size large_tables features frozen_grid packs solved_heads one_run_front text_prompt attention_pool text_lora table_time report_time predict_time audit_time gpu_vit linear_program
WALL_TIMED := startup short_sweep sweep_overhead bucket_time
SPEED_JOBS ?= $(if $(shell command -v nvidia-smi),1,2)

speed: $(INSTALLED)
	@echo '| Work | Reached | Target | Ours; the other |'; echo '|---|---|---|---|'
	@$(MAKE) -s -k -j$(SPEED_JOBS) $(CPU_TIMED:%=speed-%)
	@$(MAKE) -s -k -j1 $(WALL_TIMED:%=speed-%)

speed-%:
	$(BIN)/python speed/$*.py

# The lock file serves as constraints, so that each platform installs only what it needs of it.
$(INSTALLED): pyproject.toml requirements.lock
	@$(PYTHON) -c 'import sys; (3, 11) <= sys.version_info < (3, 15) or sys.exit("Python 3.11 to 3.14 is needed: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv
	PATH="$(CURDIR)/$(BIN):$$PATH" sh deploy/install.sh "$(TORCH_INDEX)" --editable '.[dev]'
	@touch $@

# Pins what is installed in .venv. Upgrade there first, and run the tests.
lock:
	$(BIN)/python -m pip freeze --exclude-editable > requirements.lock
