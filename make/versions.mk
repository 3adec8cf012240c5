# The main job on another ansible-core: make test-core CORE=2.16 PYTHON=python3.10
CORE ?= 2.16
CORE_VENV := .venv-core-$(CORE)

.PHONY: test-core
test-core: ## The main job and bad input on ansible-core CORE, with a PYTHON that it supports
	$(PYTHON) -m venv $(CORE_VENV)
	$(CORE_VENV)/bin/python -m pip install --quiet --requirement requirements.txt 'ansible-core~=$(CORE).0' pytest==9.2.0
	$(CORE_VENV)/bin/python -m pytest tests/integration/test_checklist_site.py tests/integration/test_bad_input.py
