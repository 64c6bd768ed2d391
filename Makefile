# Every target works on a fresh clone, given Python 3.11 or later.
PYTHON ?= python3
# More than the cores of a small machine, since many tests wait for a server.
WORKERS ?= 3
DEV := .venv
DEMO := .venv-demo
# The tests start the command hundreds of times, and compiling it afresh would take most of their time.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: help demo test lint faults chart installs bench generate pins

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z]+:.*## / { printf "make %-9s %s\n", $$1, $$2 }' Makefile

demo: $(DEMO)/installed ## Watch an incident on simulated traffic; needs no servers
	@$(DEMO)/bin/driftgauge demo $(ARGS)

test: $(DEV)/installed ## Run the tests against real servers; ARGS="tests/sketches -x" narrows them
	$(DEV)/bin/pytest --numprocesses $(WORKERS) $(ARGS)

lint: $(DEV)/installed ## Check style, types and the direction of imports
	$(DEV)/bin/ruff check
	$(DEV)/bin/ruff format --check
	$(DEV)/bin/mypy
	$(DEV)/bin/lint-imports

faults: $(DEV)/installed ## Run the long form of the fault harness
	$(DEV)/bin/python -m tests.faults $(ARGS)

chart: $(DEV)/installed ## Install the Helm chart with thirty models into a real API server
	$(DEV)/bin/pytest tests/deploy/in_api_server.py --capture=no $(ARGS)

installs: $(DEV)/installed ## Install the last commit as users do, and upgrade a running 0.1.0
	$(DEV)/bin/pytest tests/installs.py tests/upgrade.py $(ARGS)

bench: $(DEV)/installed ## Measure speed and memory
	$(DEV)/bin/python -m benchmarks $(ARGS)

generate: $(DEV)/installed ## Rewrite the generated dashboards, rules and reference pages
	$(DEV)/bin/python -m grafana.generate
	$(DEV)/bin/python -m docs.settings_page

pins: $(DEV)/bin/python ## Add new dependencies to constraints.txt; ARGS=--upgrade renews every pin
	$(DEV)/bin/python -m pip install --quiet uv
	$(DEV)/bin/uv pip compile pyproject.toml --quiet --all-extras --universal --python-version 3.11 \
		--no-annotate --custom-compile-command "make pins" --output-file constraints.txt $(ARGS)

$(DEV)/bin/python $(DEMO)/bin/python:
	@$(PYTHON) -m venv $(@:/bin/python=) || { rm -f $@; exit 1; }

$(DEV)/installed: EXTRAS := [dev]
$(DEV)/installed $(DEMO)/installed: %/installed: pyproject.toml constraints.txt | %/bin/python
	@echo "Installing dependencies into $* ..."
	@$*/bin/python -m pip install --quiet --constraint constraints.txt --editable ".$(EXTRAS)"
	@touch $@
