PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist worksteal

# We install without compiling. If Python could not keep its bytecode either, every process
# would compile torch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all lint

demo: .venv/.installed
	$(BIN)/wgdro demo

test: .venv/.installed
	$(PYTEST) -m 'not slow'

test-all: .venv/.installed
	$(PYTEST)

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

.venv/.installed: pyproject.toml wgdro_hook.pth
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	touch $@
