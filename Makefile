PYTHON ?= python3
BIN := .venv/bin

.PHONY: install demo test lint chaos bench pins

install: .venv/.demo

demo: .venv/.demo
	$(BIN)/threadcite demo $(ARGS)

test: .venv/.dev
	$(BIN)/pytest --numprocesses 3 --dist worksteal --quiet $(ARGS)

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

chaos: .venv/.dev
	$(BIN)/python -m tests.chaos $(ARGS)

bench: .venv/.dev
	$(BIN)/python -m tests.benchmarks $(ARGS)

pins: .tools/bin/uv
	.tools/bin/uv pip compile --quiet --upgrade --universal --python-version 3.15 \
		--no-header --no-annotate pyproject.toml --group dev --output-file constraints.txt

# uv installs several times faster than pip, and has its own virtual environment.
.tools/bin/uv:
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 15) and "threadcite needs Python 3.15 or newer: try make PYTHON=python3.15")'
	$(PYTHON) -m venv .tools
	.tools/bin/pip install --quiet uv

$(BIN)/python: | .tools/bin/uv
	.tools/bin/uv venv --quiet --python .tools/bin/python .venv

INSTALL := .tools/bin/uv pip install --quiet --compile-bytecode --python $(BIN)/python \
	--constraint constraints.txt --editable .

.venv/.demo: pyproject.toml constraints.txt | $(BIN)/python .tools/bin/uv
	$(INSTALL)
	@touch $@

.venv/.dev: pyproject.toml constraints.txt | $(BIN)/python .tools/bin/uv
	$(INSTALL) --group dev
	@touch $@ .venv/.demo
