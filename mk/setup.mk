# A contributor's checkout.

# The tests of `weir pins` need a pip that can filter by date.
PYTHON_TOOLS += pip==$(PIP_VERSION)

.PHONY: setup

# Git knows where hooks go, also in a linked work tree and with core.hooksPath.
setup: $(BUILD)/weir ## Install the pre-commit hook: weir audit and weir sync --check
	@set -e; hook=$$(git rev-parse --git-path hooks/pre-commit); \
	if [ -e "$$hook" ] && ! grep -q "weir's pre-commit hook" "$$hook"; then \
	    echo "$$hook is there already; call tools/pre-commit from it, or remove it" >&2; exit 1; \
	fi; \
	mkdir -p "$$(dirname "$$hook")"; install -m 755 tools/pre-commit "$$hook"; \
	echo "Installed $$hook"
