PYTHON ?= python3
BIN := .venv/bin
PYTEST := $(BIN)/pytest -q

.PHONY: install demo test bench validation pictures

install: .venv/.installed

.venv/.installed: pyproject.toml constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install -q -c constraints.txt -e '.[cluster,viewer,dev]'
	touch $@

.peers/.installed: ../shared/peers/requirements.txt
	$(PYTHON) -m venv .peers
	.peers/bin/pip install -q -r $<
	touch $@

demo: install
	$(BIN)/volfluid compare dam_break

test: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
	$(PYTEST) -n 2 --dist loadfile
	$(PYTEST) -n 2 --dist each -m kernels --kernels=debug,vulkan

bench: install .peers/.installed
	$(BIN)/python -m benchmarks $(ONLY)

validation: install .peers/.installed
	$(BIN)/python -m benchmarks.validation $(ONLY)

pictures: install
	$(BIN)/python docs/pictures.py $(ONLY)
