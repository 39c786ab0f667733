PYTHON ?= python3
BIN := .venv/bin
DEVICE ?= cuda:0
REPORT ?= gpu-check.md
CHECKER ?= $(or $(wildcard $(BIN)/python),$(PYTHON))

.PHONY: demo install test test-slow test-lowest benchmark gpu-check

demo: install
	$(BIN)/python -m bench run

install: .venv/.installed

test: .venv/.installed-dev
	$(BIN)/python -m tox

test-slow: .venv/.installed-dev
	$(BIN)/python -m pip install --quiet --editable '.[hf,onnx,ray,references,timm]'
	command -v chromium || command -v google-chrome || $(BIN)/python -m playwright install chromium
	$(BIN)/python -m tox -e slow

test-lowest: .venv/.installed-dev
	$(BIN)/python -m tox -e lowest

# It installs nothing, since a GPU node may have no network.
gpu-check:
	$(CHECKER) -m tests.gpu_check $(DEVICE) "$(REPORT)"

benchmark: .venv/.installed-dev
	$(BIN)/python -m pytest tests/benchmarks -m '' --benchmark-enable --benchmark-columns=max

$(BIN)/python:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11) and "bench needs Python 3.11 or newer: make PYTHON=python3.11")'
	$(PYTHON) -m venv .venv

.venv/.installed: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable .
	touch $@

.venv/.installed-dev: pyproject.toml | $(BIN)/python
	$(BIN)/python -m pip install --quiet --editable '.[dev]'
	touch $@ .venv/.installed
