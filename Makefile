PYTHON ?= python3
DATA ?= $(ECHOSIGHT_DATA)
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
INSTALL = -m pip install --quiet --constraint constraints.txt

.PHONY: demo test lint bench test-oldest system-packages

demo: .venv/.base
	.venv/bin/echosight demo

test: lint .venv/.bindings system-packages
	ECHOSIGHT_DATA=$(DATA) .venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

lint: .venv/.dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/lint-imports
	.venv/bin/mypy

bench: .venv/.bench
	.venv/bin/python -m benchmarks $(if $(DATA),--data $(DATA)) $(SECTIONS)

# What JetPack 6.1 has: Python 3.10 and numpy 1.26, with no torch.
test-oldest:
	python3.10 -m venv .venv-oldest
	.venv-oldest/bin/python $(INSTALL) --editable '.[mavlink]' 'numpy==1.26.*' pytest hypothesis
	ECHOSIGHT_DATA=$(DATA) .venv-oldest/bin/pytest tests/runtime tests/firmware_bridge

.venv/bin/python:
	$(PYTHON) -m venv .venv

.venv/.base: pyproject.toml | .venv/bin/python
	.venv/bin/python $(INSTALL) --editable .
	touch $@

.venv/.dev .venv/.bench: .venv/.%: pyproject.toml constraints.txt | .venv/bin/python
	.venv/bin/python $(INSTALL) --editable '.[$*]'
	touch $@

# NVIDIA's bindings without their libraries, against which the tests check our calls.
.venv/.bindings: | .venv/bin/python
ifeq ($(shell uname -sm),Linux x86_64)
	.venv/bin/python $(INSTALL) --no-deps --upgrade --target .venv/tensorrt-10 'tensorrt-cu12-bindings==10.3.0'
	.venv/bin/python $(INSTALL) --no-deps --upgrade --target .venv/tensorrt-11 'tensorrt-cu13-bindings==11.*'
endif
	touch $@

# A browser for the report, and a compiler and libzmq for the C example.
system-packages:
	@(command -v chromium || command -v google-chrome) >/dev/null \
		&& echo '#include <zmq.h>' | cc -E - >/dev/null 2>&1 \
		|| ($(SUDO) apt-get update -qq && $(SUDO) apt-get install -y -qq chromium gcc libzmq3-dev)
