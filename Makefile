# `make PYTHON=/path/to/python ...` chooses the interpreter from which .venv is created.
PYTHON_VERSION := $(shell cat .python-version)
BIN := .venv/bin

# `yes` if interpreter $(1) has PYTHON_VERSION and module $(2). A pyenv shim may exist but fail.
check_python = $(shell $(1) -c 'import sys, $(2); \
  sys.exit("%d.%d" % sys.version_info[:2] != "$(PYTHON_VERSION)")' 2>/dev/null && echo yes)
PYTHON ?= $(if $(call check_python,python$(PYTHON_VERSION),ensurepip),python$(PYTHON_VERSION))
UV = $(shell uv --version >/dev/null 2>&1 && echo uv || echo .uv/bin/uv)

.PHONY: grid test test-cluster lint install create-venv

grid: install
	$(BIN)/python experiments/paper_grid.py $(ARGS)

test: install
	$(BIN)/python -m pytest -m "not cluster" $(ARGS)

test-cluster: install
	$(BIN)/python -m pytest -m cluster $(ARGS)

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	PYTHONPATH=. $(BIN)/lint-imports --no-cache

install: .venv/installed

.venv/installed: pyproject.toml constraints.txt $(if $(call check_python,$(BIN)/python,pip),,create-venv)
	$(BIN)/python -m pip install --constraint constraints.txt --editable ".[dev]"
	touch $@

create-venv: $(if $(PYTHON),,$(filter .uv/%,$(UV)))
	$(if $(PYTHON),$(if $(call check_python,$(PYTHON),ensurepip),,$(error \
	  PYTHON=$(PYTHON) is not Python $(PYTHON_VERSION) with venv support. Name another, or omit PYTHON)))
	@test ! -e .venv || echo "Replacing .venv, which is not Python $(PYTHON_VERSION) with pip."
	$(if $(PYTHON),$(PYTHON) -m venv --clear,UV_VENV_CLEAR=1 $(UV) venv --seed --python $(PYTHON_VERSION)) .venv

# In this directory, pyenv's python3 would follow .python-version to a version that is missing.
.uv/bin/uv:
	cd / && python3 -m pip install --upgrade --target "$(CURDIR)/.uv" uv
