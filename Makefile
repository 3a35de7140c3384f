PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
CATALOG ?= catalog
PORT ?= 9292

.PHONY: serve test lint format wheels clean

serve: $(VENV)/runtime.stamp
	$(BIN)/glance-api --local $(CATALOG) --port $(PORT)

test: $(VENV)/dev.stamp
	$(BIN)/pytest -n 2 --dist loadfile $(ARGS)

lint: $(VENV)/dev.stamp
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

format: $(VENV)/dev.stamp
	$(BIN)/ruff check --fix-only .
	$(BIN)/ruff format .

wheels: $(VENV)/runtime.stamp
	$(BIN)/pip wheel --quiet --no-deps --wheel-dir dist . ./glance_plugins/wsgi

clean:
	rm -rf $(VENV) build dist *.egg-info

$(BIN)/pip:
	$(PYTHON) -m venv $(VENV)

$(VENV)/runtime.stamp: setup.cfg entry_points.txt glance_plugins/wsgi/pyproject.toml | $(BIN)/pip
	$(BIN)/pip install --quiet -e . -e ./glance_plugins/wsgi
	touch $@

$(VENV)/dev.stamp: $(VENV)/runtime.stamp requirements-dev.txt
	$(BIN)/pip install --quiet -e '.[all]' -e './glance_plugins/wsgi[all]' -r requirements-dev.txt
	touch $@
