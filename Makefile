PYTHON_VERSION := $(shell cat .python-version)
PYTHON ?= python$(PYTHON_VERSION)
VENV ?= .venv
# Built runs and timing inputs are large, so they live outside the clone.
DATA ?= $(HOME)/.cache/confclass
BIN := $(abspath $(VENV))/bin
BENCHMARK := PYTHONPATH=benchmarks:benchmarks/corpus $(BIN)/python

.PHONY: demo test test-system lint corpus devices accuracy fit bench sample-data

$(VENV)/installed: pyproject.toml .python-version
	@$(PYTHON) -c "" 2> /dev/null || { echo "$(PYTHON) is missing: install it with 'uv python install $(PYTHON_VERSION)' or from python.org, or set PYTHON=/path/to/python$(PYTHON_VERSION)" >&2; exit 1; }
	$(PYTHON) -m venv --clear $(VENV)
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/installed-dev: $(VENV)/installed
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@

demo: $(VENV)/installed
	$(BIN)/confclass ingest sample_data/run_N2
	$(BIN)/confclass classify sample_data/run_N3
	$(BIN)/confclass report run_N3

test: $(VENV)/installed-dev
	$(BIN)/pytest -q --numprocesses=auto

# Needs mpb, mpiexec and the browsers on the PATH, and MEEP_PYTHON and MPICH_PREFIX; see .ci/run.
test-system: $(VENV)/installed-dev
	$(BIN)/pip install --quiet --editable ".[mpi]"
	$(BIN)/pytest -q -m system

lint: $(VENV)/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# Needs mpb. The first build takes over an hour on two cores; a later build reuses finished runs.
corpus: $(VENV)/installed-dev
	for set in base fit held-out; do \
		$(BIN)/python benchmarks/corpus/make.py $(DATA)/$$set --cases benchmarks/corpus/cases/$$set.json || exit; \
	done
	for pattern in "[rh]*-line*_N[456]" "[rh]*_N3"; do \
		$(BIN)/python benchmarks/corpus/make.py $(DATA)/small --cases benchmarks/corpus/cases/fit.json --only "$$pattern" || exit; \
	done

devices: $(VENV)/installed-dev
	$(BENCHMARK) -m devices.make standard $(DATA)/devices
	$(BENCHMARK) -m devices.make tuning $(DATA)/tuning
	$(BENCHMARK) -m devices.make literature $(DATA)/literature
	$(BENCHMARK) -m devices.host_free $(DATA)/host_free
	$(BENCHMARK) -m regressions.make $(DATA)/regressions
	for set in crystals crystals-fit media media-fit; do $(BENCHMARK) -m devices.drawn $$set $(DATA)/$$set || exit; done
	$(BENCHMARK) -m blind.make $(DATA)/blind
	$(BENCHMARK) -m translate $(DATA)/devices $(DATA)/translated

TRAINING_SETS := $(addprefix $(DATA)/,devices tuning literature host_free regressions media-fit crystals-fit)

accuracy: corpus devices
	$(BENCHMARK) -m devices.accuracy $(DATA)/blind $(DATA)/crystals $(DATA)/media $(DATA)/translated $(TRAINING_SETS)
	$(BENCHMARK) -m accuracy $(DATA)/base $(DATA)/held-out
	$(BENCHMARK) -m reliability docs/reliability.png $(DATA)/blind $(DATA)/held-out $(DATA)/crystals $(DATA)/media
	$(BENCHMARK) -m ablation $(TRAINING_SETS)
	$(BENCHMARK) -m modes.accuracy $(DATA)/modes
	$(BENCHMARK) -m study.run headline $(DATA)/study
	$(BENCHMARK) -m study.woodpile $(DATA)/study/woodpile

fit: corpus devices
	$(BENCHMARK) -m fit.classifier $(DATA)/synthetic $(TRAINING_SETS) $(DATA)/base $(DATA)/small --validate
	$(BENCHMARK) benchmarks/fit/index.py $(DATA)/base $(DATA)/fit
	$(BENCHMARK) -m modes.fit $(DATA)/modes-fit

bench: $(VENV)/installed-dev
	$(BIN)/python -m compileall -q confclass
	$(BENCHMARK) benchmarks/speed/run.py $(DATA)/speed
	$(BENCHMARK) -m modes.speed $(DATA)/speed

sample-data: sample_data/remake-2-54 sample_data/remake-3-165

# remake-N-BANDS solves the N x N x N woodpile.
sample_data/remake-%: N = $(word 1,$(subst -, ,$*))
sample_data/remake-%: $(VENV)/installed
	rm -rf sample_data/run_N$N
	mkdir sample_data/run_N$N
	cd sample_data/run_N$N && OPENBLAS_NUM_THREADS=1 \
		mpb Nx=$N Ny=$N Nz=$N bands=$(word 2,$(subst -, ,$*)) ../woodpile.ctl > mpb.out
	$(BIN)/python sample_data/repack.py sample_data/run_N$N
