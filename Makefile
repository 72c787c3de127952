PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: demo test test-slow test-containers lint bench constraints clean

demo: $(VENV)/.has-run
	$(BIN)/treefold demo

test: $(VENV)/.has-test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile -m "not slow"

test-slow: $(VENV)/.has-test
	$(BIN)/pytest -n auto --maxprocesses 4 --dist loadfile -m slow

# Needs root. It builds the image, and runs it under Compose and under Kubernetes.
test-containers: $(VENV)/.has-test
	.ci/install-container-tools $(VENV)/containers
	PATH="$(abspath $(VENV))/containers/bin:$$PATH" $(BIN)/pytest tests/containers

lint: $(VENV)/.has-test $(VENV)/.has-lint
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# `make bench ONLY="workloads kernels"` runs some of the suites.
bench: $(VENV)/.has-bench
	$(BIN)/python -m benchmarks $(ONLY)

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/.has-run: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e .
	touch $@

$(VENV)/.has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(BIN)/python -m pip install --quiet -c constraints.txt -e ".[$*]"
	touch $@

# Pin the newest versions that pyproject.toml allows, for every supported Python. Needs uv.
constraints:
	uv pip compile pyproject.toml --extra test --extra lint --extra gpu --universal --python-version 3.11 \
		--upgrade --no-header --no-annotate --quiet -o constraints.txt

clean:
	rm -rf $(VENV) benchmarks/data
