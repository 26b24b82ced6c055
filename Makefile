# Every target sets up what it needs. Only Python 3.11 or later and make must be there.
PYTHON ?= python3
BIN := .venv/bin
PEERS := .venv-peers/bin
PYTEST_OPTIONS = -n auto --dist worksteal -rsfE $(TEST_OPTIONS)
# XLA keeps all that a process has compiled, so a long list of tests is run in parts, one by one.
in_parts = seq $(1) | xargs -I{} $(2) --part={}/$(1) $(PYTEST_OPTIONS)
# The installs skip compiling to bytecode, so the first import must be free to cache it.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: lab test test-e2e test-thorough test-full test-gpu-compile test-oldest test-python lint notebooks diagrams docs animation site bench bench-waiting bench-predict bench-replay bench-tables bench-pong bench-dashboard bench-gridworlds bench-health bench-lab bench-marking bench-gpu bench-hlo bench-rat bench-sweep bench-slow-tasks bench-defaults bench-offline bench-advice bench-estimates bench-games bench-teams scores navigation

lab: .venv/installed
	$(BIN)/rlnb lab

# Each test belongs to one of these three targets, unless it is marked `long`.
test: lint
	$(BIN)/pytest $(PYTEST_OPTIONS) -m "not e2e and not thorough"

test-e2e: .venv-nbgrader/installed
	$(BIN)/pytest $(PYTEST_OPTIONS) -m "e2e and not thorough"

test-thorough: .venv-nbgrader/installed
	$(call in_parts,4,$(BIN)/pytest) -m thorough

# If it is stopped, it goes on from there, so long as no file has changed.
test-full:
	$(MAKE) test TEST_OPTIONS=--resume
	$(MAKE) test-e2e TEST_OPTIONS=--resume
	$(MAKE) test-thorough TEST_OPTIONS=--resume
	$(BIN)/pytest -n auto --dist worksteal -rfE --resume --full -m long
	$(MAKE) test-gpu-compile
	$(MAKE) test-oldest TEST_OPTIONS=--resume

# Compiles the loop of every algorithm for a T4 and an H100. It needs Linux, but no card.
test-gpu-compile: .venv/installed-dev .venv-cuda/installed
	rm -rf runs/gpu-compile
	$(BIN)/python benchmarks/hlo_export.py runs/gpu-compile $(ONLY) --every --no-results
	.venv-cuda/bin/python benchmarks/hlo_compile.py runs/gpu-compile --jobs 2

# All but the long tests, on the oldest versions that pyproject.toml allows, or with PYTHON=python3.13.
test-oldest: CONSTRAINTS = $$(sed -nE 's/^ +"([a-z0-9]+)(\[.*\])?>=([0-9.]+).*$$/\1==\3/p' pyproject.toml)
test-oldest test-python: .venv/installed-dev .venv-oldest/installed
	$(PYTHON) -m venv .venv-$@-$(notdir $(PYTHON))
	.venv-$@-$(notdir $(PYTHON))/bin/pip install --quiet --no-compile --editable ".[dev]" $(CONSTRAINTS)
	$(call in_parts,8,.venv-$@-$(notdir $(PYTHON))/bin/pytest)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/deno lint --quiet
	$(BIN)/deno fmt --check --quiet
	$(BIN)/mypy
	$(BIN)/lint-imports

# Runs the lessons and stores their outputs.
notebooks: .venv/installed-dev
	$(BIN)/python docs/store_outputs.py $(or $(ONLY),notebooks/*.ipynb)

# Draws the lessons' diagrams from docs/diagrams/, and attaches them.
diagrams: .venv/installed
	$(BIN)/python docs/draw_diagrams.py $(or $(ONLY),notebooks/*.ipynb)

docs: .venv/installed
	$(BIN)/python docs/write_settings.py > docs/settings.md

# The README's animation of the dashboard.
animation: .venv/installed-dev
	$(BIN)/python docs/record_dashboard.py

# The manual, the lessons and the API reference as a static site. A broken link is an error.
site: .venv/installed-dev
	$(BIN)/sphinx-build --quiet --fail-on-warning --fresh-env --conf-dir docs . site/html

bench: .venv/installed .venv-peers/installed
	$(BIN)/python benchmarks/speed.py --peers $(PEERS)/python $(ONLY)

bench-waiting: .venv/installed .venv-peers/installed
	$(BIN)/python benchmarks/waiting.py --peers $(PEERS)/python $(ONLY)

bench-predict: .venv/installed .venv-peers/installed
	$(BIN)/python benchmarks/predict.py --peers $(PEERS)/python $(ONLY)

bench-replay: .venv/installed-dev .venv-peers/installed
	$(BIN)/python benchmarks/replay.py --peers $(PEERS)/python

bench-tables: .venv/installed-dev
	$(BIN)/python benchmarks/tables.py

bench-pong: .venv/installed-dev
	$(BIN)/python benchmarks/asynchrony.py

bench-dashboard: .venv/installed-dev
	$(BIN)/python benchmarks/dashboard.py $(ONLY)
	$(BIN)/python benchmarks/dashboard_page.py

bench-gridworlds: .venv/installed
	$(BIN)/python benchmarks/gridworlds.py $(ONLY)

bench-health: .venv/installed
	$(BIN)/python benchmarks/health.py $(ONLY)

bench-lab: .venv/installed
	$(BIN)/python benchmarks/lab.py $(ONLY)

bench-marking: .venv/installed-dev
	$(BIN)/python benchmarks/marking.py

bench-gpu: .venv/installed
	$(BIN)/python benchmarks/gpu.py $(ONLY)

bench-hlo: .venv/installed .venv-peers/installed
	$(BIN)/python benchmarks/hlo_export.py runs/hlo $(or $(ONLY),DQN PPO kitchen)
	$(PEERS)/python benchmarks/hlo_run.py runs/hlo

bench-rat: .venv/installed-dev
	$(BIN)/python benchmarks/rat.py $(ONLY)

bench-sweep: .venv/installed .venv-peers/installed
	$(BIN)/python benchmarks/sweeps.py --peers $(PEERS)/python $(ONLY)

bench-slow-tasks: .venv/installed .venv-peers/installed
	$(BIN)/python benchmarks/slow_tasks.py --peers $(PEERS)/python $(ONLY)

bench-defaults: .venv/installed-dev .venv-peers/installed
	$(BIN)/python benchmarks/defaults.py --peers $(PEERS)/python

bench-offline: .venv/installed-dev .venv-d3rlpy/installed
	$(BIN)/python benchmarks/offline.py --peer .venv-d3rlpy/bin/python $(ONLY)

# ONLY takes --held-out, --tuning or --all, and then any names of cases, or --seconds.
bench-advice: .venv/installed
	$(BIN)/python benchmarks/advice.py $(or $(ONLY),--held-out)

# ONLY takes --held-out or --tuning, or the names of some tasks.
bench-estimates: .venv/installed
	$(BIN)/python benchmarks/estimates.py $(or $(ONLY),--held-out)

# ONLY takes a case and any agents, such as "pettingzoo DQN PPO".
bench-games: .venv/installed-dev
	$(BIN)/python benchmarks/games.py $(or $(ONLY),tic-tac-toe)

bench-teams: .venv/installed-dev
	$(BIN)/pip install --quiet mpe2
	$(BIN)/python benchmarks/teams.py $(ONLY)

scores: .venv/installed-dev
	$(BIN)/python benchmarks/scores.py $(ONLY)

# Hours of training, which rewrite data/navigation.
navigation: .venv/installed-dev
	$(BIN)/python benchmarks/navigation.py $(ONLY)

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --editable .
	touch $@

.venv/installed-dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable ".[dev]"
	touch $@ .venv/installed

# Colab's versions of the notebook's packages, in front of everything else in .venv.
.venv-oldest/installed: tests/browser/oldest.txt
	$(PYTHON) -m venv --clear .venv-oldest
	.venv-oldest/bin/pip install --quiet --no-compile --requirement $<
	site=$$(echo .venv-oldest/lib/python*/site-packages); \
	echo "import site; site.addsitedir('$(CURDIR)/.venv$${site#.venv-oldest}')" > $$site/rest.pth
	touch $@

# nbgrader has its own place, as it would add its extensions to the JupyterLab in .venv.
.venv-nbgrader/installed: .venv/installed-dev
	$(PYTHON) -m venv --clear .venv-nbgrader
	site=$$(echo .venv-nbgrader/lib/python*/site-packages); \
	echo "import site; site.addsitedir('$(CURDIR)/.venv$${site#.venv-nbgrader}')" > $$site/rest.pth
	.venv-nbgrader/bin/pip install --quiet --no-compile "nbgrader>=0.9"
	.venv-nbgrader/bin/pip install --quiet --ignore-installed --no-deps alembic  # a command that it runs
	touch $@

.venv-cuda/installed: benchmarks/cuda_compiler.txt
	$(PYTHON) -m venv --clear .venv-cuda
	.venv-cuda/bin/pip install --quiet --requirement $<
	touch $@

.venv-peers/installed: benchmarks/peers.txt
	$(PYTHON) -m venv .venv-peers
	$(PEERS)/pip install --quiet --requirement $<
	touch $@

# d3rlpy pins an old Gymnasium, so it has its own place, in front of the peers' PyTorch.
.venv-d3rlpy/installed: .venv-peers/installed
	$(PYTHON) -m venv --clear .venv-d3rlpy
	site=$$(echo .venv-d3rlpy/lib/python*/site-packages); \
	echo "import site; site.addsitedir('$(CURDIR)/.venv-peers$${site#.venv-d3rlpy}')" > $$site/rest.pth
	.venv-d3rlpy/bin/pip install --quiet --no-compile "d3rlpy>=2.8,<3"
	touch $@
