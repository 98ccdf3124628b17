# Docker and Podman. Those tests do not depend on the kernel, so no virtual machine repeats them.

.PHONY: test-containers check-sync

test-containers: all venv ## Run tests/containers, or the tests whose name holds T=TEXT
	@$(AS_ROOT) env WEIR=$(WEIR) $(PYTEST) tests/containers

check-sync: all ## Check that .devcontainer has what `weir sync` would write
	@EGRESS_SELF_ONLY=1 $(BUILD)/weir sync --check
