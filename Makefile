# `make demo` and `make test` need only Python 3.11 or newer. ARGS goes to the program: make demo ARGS="--seconds 30"

NEW_ENOUGH = import sys; sys.exit(sys.version_info < (3, 11))
PYTHON ?= $(shell for name in python3 python3.15 python3.14 python3.13 python3.12 python3.11; do \
	$$name -c '$(NEW_ENOUGH)' 2>/dev/null && echo $$name && break; done)
BIN = .venv/bin
INSTALL = $(BIN)/pip install --quiet --disable-pip-version-check --constraint constraints.txt --editable

.PHONY: demo test lint check-install bench-tools constraints

demo: .venv/has-product
	@$(BIN)/stream-rec demo $(ARGS)

# Many tests wait for a broker, so three at a time suit even two cores. They would each compile, if this did not.
test: .venv/has-test
	$(BIN)/python -m stream_rec.warmup & $(BIN)/python -m stream_rec_consumers.warmup; wait
	$(BIN)/pytest --numprocesses=3 --dist=loadfile --no-loadscope-reorder $(ARGS)

lint: .venv/has-test
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# Runs the demo from a built wheel and from `pip install git+file://...`, both of the last commit.
check-install:
	PYTHON=$(PYTHON) bash .ci/check-install

# The peers that benchmarks/ measures against.
bench-tools: .venv/has-bench

# Pins what pyproject.toml asks for, keeping the present pins where they fit. ARGS=--upgrade renews them.
constraints: $(BIN)/pip
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-header --no-annotate --output-file constraints.txt $(ARGS)

$(BIN)/pip:
	@test -n "$(PYTHON)" || { echo "Python 3.11 or newer was not found; name it with PYTHON=/path/to/python"; exit 1; }
	$(PYTHON) -m venv .venv

.venv/has-product: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing stream-rec into .venv ..."
	@$(INSTALL) .
	@touch $@

.venv/has-test .venv/has-bench: .venv/has-%: pyproject.toml constraints.txt | $(BIN)/pip
	@echo "Installing stream-rec and its $* tools into .venv ..."
	@$(INSTALL) ".[$*]"
	@touch $@ .venv/has-product
