PYTHON ?= python3.14
REFERENCE_PYTHON ?= $(shell for python in python3.12 python3.11 /usr/bin/python3; do \
	$$python -c 'import sys; sys.exit(not (3, 11) <= sys.version_info < (3, 13))' 2>/dev/null && echo $$python && break; done)
BIN := .venv/bin

.PHONY: demo test lint benchmark reference

demo: .venv/installed
	$(BIN)/periprep demo

test: lint reference
	$(BIN)/pytest -n 2 --dist loadfile

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmark: .venv/installed-dev reference
	$(BIN)/python -m benchmarks $(ONLY)

reference: .venv-reference/installed

.venv/installed: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/installed-dev: pyproject.toml
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv --editable '.[dev]'
	touch .venv/installed $@

# The tools that periprep is compared with. MediaPipe needs NumPy 1 and Python 3.12 or older, so they live apart.
.venv-reference/installed: tests/reference/requirements.txt
	@if [ -n "$(REFERENCE_PYTHON)" ]; then \
		$(REFERENCE_PYTHON) -m venv .venv-reference && \
		.venv-reference/bin/pip install --quiet -r $< && \
		.venv-reference/bin/pip install --quiet --no-deps bob.bio.base==8.1.1 && touch $@; \
	else echo "The comparisons with MediaPipe are skipped. To run them, set REFERENCE_PYTHON to a Python 3.11 or 3.12."; fi
