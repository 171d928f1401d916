PYTHON ?= python3
BIN := .venv/bin
PYTEST := OMP_NUM_THREADS=1 $(BIN)/python -m pytest -n 2 --dist worksteal

# We install without compiling. If Python could not keep its bytecode either, every process
# would compile torch anew.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo test test-all test-hosts lint docs

demo: .venv/.installed
	$(BIN)/wgdro demo

test: .venv/.installed
	$(PYTEST) -m 'not slow'

test-all: .venv/.installed
	$(PYTEST)

# The tests that need checkouts of DomainBed and WILDS. The other targets skip them without one.
test-hosts: .venv/.installed
	@test -d "$$DOMAINBED_DIR" -a -d "$$WILDS_DIR" || \
		{ echo "Set DOMAINBED_DIR and WILDS_DIR to checkouts of the two hosts" >&2; exit 2; }
	$(PYTEST) tests/hosts tests/cli/test_doctor.py tests/sweeps/test_domainbed.py \
		tests/test_benchmarking_guide.py

lint: .venv/.installed
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

docs: .venv/.docs-installed
	rm -rf site
	$(BIN)/sphinx-build --quiet --fail-on-warning --conf-dir docs . site

.venv/.docs-installed: .venv/.installed
	$(BIN)/pip install --quiet --no-compile --editable '.[docs]'
	touch $@

.venv/.installed: pyproject.toml wgdro_hook.pth
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --editable '.[dev]'
	touch $@
