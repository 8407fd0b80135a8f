# Needs only Python 3.11 or later, and make. `make interop` also needs micromamba, mamba or conda.

PYTHON ?= python3
CONDA ?= $(firstword $(shell command -v micromamba mamba conda 2>/dev/null) micromamba)
PROGRAMS ?= $(CURDIR)/.programs
ARGS ?=
JOBS ?= 2
BENCH ?= cost
RUNS ?= 10
GOCODE ?= /usr/share/gocode

# Tests and benchmarks start many processes, and each would otherwise compile the source anew.
export PYTHONDONTWRITEBYTECODE :=

DEMO := .venv-demo
DEV := .venv
PIP := -m pip install --quiet --disable-pip-version-check --constraint constraints.txt

# Each environment of real programs, and the conda-forge packages in it.
PACKAGES.kubernetes := kubernetes-server=1.34.3 kubernetes-client=1.34.3 etcd=3.4.16
PACKAGES.helm := kubernetes-helm=4.2.0
PACKAGES.go-1.11 := go=1.11.3
PACKAGES.go-1.12 := go=1.12.5
PACKAGES.go-current := go-nocgo
PACKAGES.kubelet := kubernetes-node=1.34.3 python=3.11 grpcio protobuf
PACKAGES.compose := docker-compose=5.5.1
ENVIRONMENTS := kubernetes helm compose go-1.11 go-1.12 go-current

.PHONY: demo test slow-test lint interop programs constraints clean
.PHONY: bench compare-controllers count-requests docs explore mutations scenarios suites survey

# The demo installs uncompiled, which is quicker, and lets its first process compile for the others.
demo: $(DEMO)/installed
	@$(DEMO)/bin/kubejam repro stream-exhaustion $(ARGS)

test: $(DEV)/installed
	$(DEV)/bin/pytest --numprocesses $(JOBS) -m 'not interop and not slow' $(ARGS)

# The longer tests, such as whole scenarios, loads and explorations. They too need only Python.
slow-test: $(DEV)/installed
	$(DEV)/bin/pytest --numprocesses $(JOBS) -m 'slow and not interop' $(ARGS)

lint: $(DEV)/installed
	$(DEV)/bin/ruff check .
	$(DEV)/bin/ruff format --check .
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports

interop: $(DEV)/interop-installed programs
	KUBEJAM_PROGRAMS=$(PROGRAMS) $(DEV)/bin/pytest --numprocesses $(JOBS) -m interop $(ARGS)

# Sends 5,000 mutated objects to both servers. KUBEJAM_SEED chooses others.
mutations: $(DEV)/installed $(PROGRAMS)/kubernetes/installed
	KUBEJAM_MUTATIONS=5000 KUBEJAM_PROGRAMS=$(PROGRAMS) $(DEV)/bin/pytest -m interop -s --timeout 900 tests/interop/test_mutations.py

# Runs every example of the manual. A page with slow ones, such as a tutorial, runs in a fresh clone.
docs: $(DEV)/interop-installed programs
	KUBEJAM_SLOW_EXAMPLES=1 KUBEJAM_PROGRAMS=$(PROGRAMS) $(DEV)/bin/pytest -m '' tests/docs $(ARGS)

# Runs the controllers' cases on the real controller manager and scheduler. It takes a few minutes.
compare-controllers: $(DEV)/installed $(PROGRAMS)/kubernetes/installed
	KUBEJAM_REAL_CONTROLLERS=1 KUBEJAM_PROGRAMS=$(PROGRAMS) $(DEV)/bin/pytest tests/controllers/oracle $(ARGS)

# Explores each example: once with each bug, and RUNS times without. It takes about an hour.
# The Go example needs client-go in GOCODE, where golang-k8s-client-go-dev of Debian 13 puts it.
explore: $(DEV)/interop-installed $(PROGRAMS)/go-current/installed
	cd examples/explore/go && GO111MODULE=off GOPATH=$(GOCODE) $(PROGRAMS)/go-current/bin/go build -o widgets .
	KUBEJAM_EXPLORE_RUNS=$(RUNS) $(DEV)/bin/pytest tests/explore/test_examples.py $(ARGS)

bench: $(DEV)/installed $(PROGRAMS)/kubernetes/installed
	KUBEJAM_PROGRAMS=$(PROGRAMS) $(DEV)/bin/python -m benchmarks.$(BENCH) $(ARGS)

# Runs every built-in scenario at full size, which takes about eight minutes.
scenarios: $(DEV)/installed
	$(DEV)/bin/python -m scripts.run_scenarios $(ARGS)

survey: $(DEV)/interop-installed
	$(DEV)/bin/python -m scripts.client_survey $(ARGS)

# Counts the real kubelet's requests and kubejam's. It needs Linux and root, and takes six minutes.
count-requests: $(DEV)/installed $(PROGRAMS)/kubernetes/installed $(PROGRAMS)/kubelet/installed
	KUBEJAM_PROGRAMS=$(PROGRAMS) $(DEV)/bin/python -m scripts.real_kubelet real $(DEV)/bin/kubejam $(ARGS)

# Fetches the test suites of public clients, and runs them on the kind preset. It takes a few minutes.
suites: $(DEV)/installed $(PROGRAMS)/kubernetes/installed
	PATH="$(PROGRAMS)/kubernetes/bin:$$PATH" $(DEV)/bin/python -m scripts.public_suites $(ARGS)

programs: $(ENVIRONMENTS:%=$(PROGRAMS)/%/installed)

# Pins today's versions of every dependency.
constraints:
	rm -rf .venv-pins && $(PYTHON) -m venv .venv-pins
	.venv-pins/bin/python -m pip install --quiet '.[dev,interop]'
	.venv-pins/bin/python -m pip freeze --exclude kubejam > constraints.txt
	rm -rf .venv-pins

clean:
	rm -rf $(DEMO) $(DEV) .programs

$(DEMO)/installed: pyproject.toml constraints.txt
	@echo "Installing kubejam into $(DEMO)"
	@$(call environment,$(DEMO),--no-compile --editable .)

$(DEV)/installed: pyproject.toml constraints.txt
	$(call environment,$(DEV),--editable '.[dev]')

$(DEV)/interop-installed: $(DEV)/installed
	$(DEV)/bin/python $(PIP) --editable '.[dev,interop]' && touch $@

$(PROGRAMS)/%/installed:
	@command -v $(CONDA) >/dev/null || { echo "The real programs come from conda-forge: install micromamba first."; exit 1; }
	rm -rf $(@D)
	$(CONDA) create --yes --quiet --prefix $(@D) --override-channels --channel conda-forge $(PACKAGES.$*)
	touch $@

environment = $(PYTHON) -c 'import sys; sys.version_info >= (3, 11) or sys.exit("kubejam needs Python 3.11 or later: make PYTHON=...")' \
	&& $(PYTHON) -m venv $(1) && $(1)/bin/python $(PIP) $(2) && touch $@
