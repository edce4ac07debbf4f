# Every target makes its own virtual environment, from nothing but python3.
PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
NEWEST := $(VENV)/newest

.PHONY: demo test test-jupyterlab test-large test-oldest test-newest test-packages test-wheel lint bench

demo: $(VENV)/core.stamp
	$(BIN)/python docs/examples/demo.py $(DATA)

test: $(VENV)/dev.stamp
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile

test-jupyterlab: $(VENV)/dev.stamp
	$(BIN)/pytest -m jupyterlab tests/explorer

test-large: $(VENV)/dev.stamp
	$(BIN)/pytest -m large

# They are laid over the usual environment, since resolving the test tools against them takes pip very long.
# S3 is left out, since s3fs works only with the fsspec of its own release.
test-oldest: $(VENV)/dev.stamp
	$(BIN)/pip install --quiet --no-deps --upgrade --target $(VENV)/oldest/site-packages --requirement tests/oldest.txt
	PYTHONPATH=$(abspath $(VENV))/oldest/site-packages PYTEST_ADDOPTS='-p no:platformdirs -k "not s3 and not test_urls"' $(MAKE) test

test-newest: $(NEWEST)/test.stamp
	$(NEWEST)/venv/bin/pytest --numprocesses auto --maxprocesses 4 --dist loadfile -m 'not large and not jupyterlab and not torch' \
		--ignore tests/compat/test_libraries.py --ignore tests/formatting/test_torch.py

test-packages: $(VENV)/dev.stamp $(VENV)/packages.stamp
	LAZYSET_NO_SKIPS=1 PYTHONPATH=$(abspath $(VENV))/packages/site-packages $(BIN)/pytest tests/packages

test-wheel:
	PYTHON=$(PYTHON) sh tests/check_install.sh

lint: $(VENV)/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(VENV)/dev.stamp
	$(BIN)/python benchmarks/run.py --chart docs/images/speed.svg
	for name in startup streams queries near_duplicates notebook explorer big_jobs programs remote cluster; do $(BIN)/python benchmarks/$$name.py || exit 1; done

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/core.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable .
	touch $@

$(VENV)/dev.stamp: pyproject.toml | $(BIN)/python
	$(BIN)/pip install --quiet --editable '.[dev]'
	touch $@

# Without their dependencies, since timm's torchvision would replace torch with a CUDA build.
$(VENV)/packages.stamp: tests/packages/requirements.txt | $(BIN)/python
	rm -rf $(VENV)/packages
	$(BIN)/pip install --quiet --no-deps --target $(VENV)/packages/site-packages --requirement $<
	touch $@

$(NEWEST)/venv/bin/python: | $(BIN)/python
	python3.14 -m venv $(NEWEST)/venv 2>/dev/null || { \
		micromamba create --yes --quiet --prefix $(abspath $(NEWEST))/python \
			--override-channels --channel conda-forge python=3.14 && \
		$(NEWEST)/python/bin/python3.14 -m venv --clear $(NEWEST)/venv; }

$(NEWEST)/test.stamp: pyproject.toml | $(NEWEST)/venv/bin/python
	$(NEWEST)/venv/bin/pip install --quiet --editable '.[test]'
	touch $@
