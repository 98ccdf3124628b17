# The test suites. docs/testing.md describes them.

PYTEST  = $(VENV)/bin/pytest --quiet --numprocesses $(JOBS) --dist loadfile $(if $(T),-k '$(T)')
AS_ROOT = tools/as-root 'to make network namespaces and cgroups, and to load BPF programs in them'
export WEIR = $(abspath $(BUILD)/weir)

KERNEL_UNIT_TESTS = $(filter $(BUILD)/sanitized/tests/unit/kernel/%,$(UNIT_TESTS))
TEST_CLIENTS     := $(addprefix $(BUILD)/clients/,Fetch.class fetch-go relay-musl)

.PHONY: test quick test-programs test-unit test-kernel test-cli test-e2e

test: ## Install what is missing and run every test, here and in virtual machines
	@$(MAKE) --no-print-directory deps
	@$(MAKE_PARALLEL) test-programs
	@$(MAKE) --no-print-directory -j1 check-sync test-unit test-kernel test-cli test-e2e \
	    test-containers
	@$(MAKE_PARALLEL) test-fuzz
	@$(MAKE) --no-print-directory vmtests
	@$(MAKE) --no-print-directory vmtests-brief

quick: ## Build, and run the tests that need no privilege
	@$(MAKE_PARALLEL) all test-unit
	@$(MAKE) --no-print-directory test-cli

# Other files add to these prerequisites, so that no test has to compile under emulation.
test-programs: all $(TEST_CLIENTS)

# Expanded late, since mk/unit.mk is read after this file.
.SECONDEXPANSION:
test-programs: $$(UNIT_TESTS)

test-unit: $$(filter-out $$(KERNEL_UNIT_TESTS),$$(UNIT_TESTS))
	@tools/run-units $^

test-kernel: $$(KERNEL_UNIT_TESTS)
	@$(AS_ROOT) tools/run-units $^

test-cli: all venv ## Run tests/cli, or the tests whose name holds T=TEXT
	@$(PYTEST) tests/cli

test-e2e: test-programs venv ## Run tests/e2e, or the tests whose name holds T=TEXT
	@$(AS_ROOT) env WEIR=$(WEIR) $(PYTEST) tests/e2e

$(BUILD)/clients/Fetch.class: tests/clients/Fetch.java
	$(call say,JAVAC,$<) javac --release 17 -d $(@D) $<

$(BUILD)/clients/fetch-go: tests/clients/fetch.go
	$(call say,GO,$<) CGO_ENABLED=0 GOCACHE=$(abspath $(BUILD))/cache/go go build -o $@ $<

$(BUILD)/clients/relay-musl: tests/clients/relay.c
	$(call say,MUSL,$<) musl-gcc $(WARNINGS) -O2 -static -o $@ $<
