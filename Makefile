# orjson has no wheel for Python 3.15 and needs Rust to build, so 3.14 comes first.
PYTHON ?= $(shell command -v python3.14 || echo python3)
BIN := .venv/bin

.PHONY: run install test lint hooks bench openapi lock manifests lowest

run: install  ## Start the service and show the tour
	$(BIN)/driftgauge serve --tour

install: .venv/installed  ## Create .venv, with .venv/bin/driftgauge

test: .venv/dev-installed  ## Run the tests
	$(BIN)/pytest --numprocesses 2

lint: .venv/dev-installed  ## Check style, types and layers
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

hooks: .venv/dev-installed  ## Run the checks of `lint` before each commit
	$(BIN)/pre-commit install

bench: .venv/dev-installed  ## Measure against the peers; ONLY="trivia ioo" picks rows
	$(BIN)/python -m benchmarks $(ONLY)

openapi: install  ## Write openapi.yaml from the schemas
	$(BIN)/python scripts/write_openapi.py > openapi.yaml

lock:  ## Compile the requirements from pyproject.toml; needs uv
	uv pip compile --quiet --universal --python-version 3.14 --no-header --no-annotate \
		--extra jobs pyproject.toml -o requirements.txt
	uv pip compile --quiet --universal --python-version 3.14 --no-header --no-annotate \
		--all-extras --constraint requirements.txt pyproject.toml -o requirements-dev.txt

.venv/installed: pyproject.toml requirements.txt
	@$(PYTHON) -c 'import sys; sys.exit("driftgauge needs Python 3.14 or later: make PYTHON=python3.14" if sys.version_info < (3, 14) else 0)'
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-deps --requirement requirements.txt --editable .
	touch $@

.venv/dev-installed: .venv/installed requirements-dev.txt
	$(BIN)/pip install --quiet --no-deps --requirement requirements-dev.txt
	touch $@

manifests: install  ## Write Kubernetes' PrometheusRule from deploy/prometheus/rules.yml
	$(BIN)/python scripts/prometheus_rule.py > deploy/kubernetes/prometheus-operator/rules.yaml

lowest:  ## Install at the lowest bounds and run the tour, or TESTS=tests/api; needs uv
	scripts/lowest.sh $(TESTS)
