# What building and testing need: Debian's packages, and Python tools in a virtual environment.

PYTHON ?= /usr/bin/python3
VENV   ?= $(BUILD)/venv

PYTHON_TOOLS := pytest==$(PYTEST_VERSION) pytest-xdist==$(PYTEST_XDIST_VERSION) \
                ruff==$(RUFF_VERSION) mypy==$(MYPY_VERSION) virtme-ng==$(VIRTME_NG_VERSION) \
                dnspython==$(DNSPYTHON_VERSION)

.PHONY: deps build-deps venv

deps: ## Install all that the build, the linters and the tests need
	@tools/install-packages
	@$(MAKE) --no-print-directory venv

build-deps: ## Install only what the build needs
	@tools/install-packages build

# The pins are compared by content, so that checkouts can share one environment.
venv:
	@if [ "$$(cat $(VENV)/pins 2>/dev/null)" != '$(PYTHON_TOOLS)' ]; then \
	    echo 'Installing into $(VENV): $(PYTHON_TOOLS)' && \
	    $(PYTHON) -m venv $(VENV) && $(VENV)/bin/pip install --quiet $(PYTHON_TOOLS) && \
	    echo '$(PYTHON_TOOLS)' > $(VENV)/pins; \
	fi
