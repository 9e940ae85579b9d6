PYTHON ?= python3
DATA ?= $(ECHOSIGHT_DATA)
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
INSTALL = -m pip install --quiet --constraint constraints.txt
PYTEST = ECHOSIGHT_DATA=$(DATA) $(1)/bin/pytest --numprocesses auto --maxprocesses 4 --dist worksteal

.PHONY: demo check test lint bench test-oldest test-board test-arm system-packages

demo: .venv/.base
	.venv/bin/echosight demo

# Everything that CI runs. Emulation and compiling pycuda take the core that linting leaves idle.
check: system-packages .venv-oldest/.base
	nice -n 19 $(MAKE) test-arm .venv-oldest/.pycuda >.venv-oldest/background.log 2>&1 & \
	$(MAKE) test; tests=$$?; \
	wait $$!; background=$$?; \
	cat .venv-oldest/background.log; \
	exit $$((tests || background))
	$(MAKE) test-oldest test-board

test: lint .venv/.bindings system-packages
	$(call PYTEST,.venv)

lint: .venv/.dev
	.venv/bin/ruff check .
	.venv/bin/ruff format --check .
	.venv/bin/lint-imports
	.venv/bin/mypy

bench: .venv/.bench
	.venv/bin/python -m benchmarks $(if $(DATA),--data $(DATA)) $(SECTIONS)

# The oldest that is supported: Python 3.10 and numpy 1.26, with no torch.
test-oldest: .venv-oldest/.base
	$(call PYTEST,.venv-oldest) tests/runtime

# The real pycuda on a mock driver, and, for root, the install script in a scratch folder.
test-board: .venv-oldest/.pycuda
	$(call PYTEST,.venv-oldest) tests/board

test-arm: .venv-oldest/.base system-packages
	.ci/arm-selftest .venv-arm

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

.venv-oldest/bin/python:
	micromamba create --yes --quiet --channel conda-forge --prefix $(CURDIR)/.venv-oldest python=3.10 pip

.venv-oldest/.base: pyproject.toml | .venv-oldest/bin/python
	.venv-oldest/bin/python $(INSTALL) --editable '.[test]' 'numpy==1.26.*'
	touch $@

.venv-oldest/.pycuda: .ci/build-pycuda | .venv-oldest/.base
	.ci/build-pycuda .venv-oldest/bin/python .venv-oldest/wheels
	.venv-oldest/bin/python $(INSTALL) .venv-oldest/wheels/pycuda-*.whl
	touch $@

# A browser for the report, compilers and libzmq for the C example and pycuda, qemu and strace.
system-packages:
	@(command -v chromium || command -v google-chrome) >/dev/null \
		&& echo '#include <zmq.h>' | c++ -E - >/dev/null 2>&1 \
		&& command -v qemu-aarch64-static >/dev/null && test -d /usr/aarch64-linux-gnu/lib \
		&& command -v strace >/dev/null \
		|| ($(SUDO) apt-get update -qq && $(SUDO) apt-get install -y -qq \
			chromium g++ libzmq3-dev strace qemu-user-static libc6-arm64-cross)
