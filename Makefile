PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q
HAS_GPU := $(BIN)/python -c 'import sys, torch; sys.exit(not torch.cuda.is_available())'

.PHONY: install demo test test-all test-quick test-slow types kernels cuda-check wheel-check bench validation pictures

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[cluster,usd,viewer,dev]'
	touch $@

.peers/.installed: benchmarks/peers/requirements.txt
	$(PYTHON) -m venv .peers
	.peers/bin/pip install -q -r $<
	touch $@

# Blender needs Python 3.11 and NumPy 1, so it has an environment of its own.
.blender/.installed:
	python3.11 -m venv .blender
	.blender/bin/pip install -q bpy==5.0.1 'numpy<2'
	touch $@

demo: install
	$(BIN)/volfluid compare dam_break

# The checks that a contributor needs. mypy takes the processor time that the tests leave idle.
test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/lint-imports
	$(MAKE) -j 2 types test-quick

test-all: test
	$(MAKE) test-slow
	$(MAKE) -j 2 kernels cuda-check
	if $(HAS_GPU); then $(PYTEST) -m 'kernels or cuda' --kernels=cuda; fi

test-quick: install
	$(PYTEST) -n 2 --dist loadfile -m 'not slow'

test-slow: install
	$(PYTEST) -n 2 --dist loadfile -m slow

types: install
	nice $(BIN)/mypy

# With bounds checks, and on Vulkan.
kernels: install
	$(PYTEST) -n 2 --dist each -m kernels --kernels=debug,vulkan

cuda-check: install
	$(BIN)/python -m tests.gpu.assemble 80,90

wheel-check: install
	.ci/wheel

bench: install .peers/.installed .blender/.installed
	$(BIN)/python -m benchmarks $(ONLY) $(if $(BASE),--base $(BASE))

validation: install .peers/.installed .blender/.installed
	$(BIN)/python -m benchmarks.validation $(ONLY)

pictures: install
	$(BIN)/python -m docs.pictures $(ONLY)
