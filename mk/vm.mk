# The tests that depend on the kernel, again on each kernel that tool-pins.env names.

KERNELS ?= $(BUILD)/kernels
export KERNELS VENV

VM_SERIES  := $(subst _,.,$(patsubst KERNEL_%,%,$(filter KERNEL_6_% KERNEL_7_%,$(.VARIABLES))))
VM_TARGETS := $(addprefix vmtest-,$(sort $(VM_SERIES)))

.PHONY: vmtests vm-prepare $(VM_TARGETS)

vmtests: ## Run the kernel's unit tests and tests/e2e in a virtual machine for each kernel
	@$(MAKE_PARALLEL) --keep-going --output-sync=target $(VM_TARGETS)

# Collecting the tests here compiles their bytecode, which is slow to do in each guest.
vm-prepare: test-programs venv
	@$(VENV)/bin/pytest --collect-only tests/e2e >/dev/null

# For example `make vmtest-6.1 VM_OPTIONS=--no-jit T=proxy`.
$(VM_TARGETS): vmtest-%: vm-prepare
	@vmtests/run $* $(VM_OPTIONS) -- \
	    env WEIR=$(WEIR) vmtests/suite '$(T)' $(if $(T),,$(KERNEL_UNIT_TESTS))
