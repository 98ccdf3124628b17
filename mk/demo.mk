.PHONY: demo
demo: ## Lock a sandbox on a private test network, and show what gets out and what does not
	@tools/install-packages build demo
	@$(MAKE_PARALLEL) all
	@$(AS_ROOT) env WEIR=$(WEIR) $(PYTHON) tests/demo.py
