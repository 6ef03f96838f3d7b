PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lowest lint docs shipped

demo: .venv/main
	$(BIN)/roomwise run --out runs/demo --force

test: .venv/dev
	OMP_NUM_THREADS=1 $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

lowest: .venv/dev
	.ci/lowest

lint: .venv/dev
	$(BIN)/ruff check
	$(BIN)/ruff format --check
	$(BIN)/mypy

docs: .venv/main
	$(BIN)/python docs/generate.py

shipped: .venv/main
	$(BIN)/python -m roomwise.shipped

# The release of torch that the published figures were measured with.
.venv/main: pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet torch==2.13.0
	$(BIN)/pip install --quiet --editable .
	touch $@

.venv/dev: .venv/main
	$(BIN)/pip install --quiet --editable ".[dev]"
	touch $@
