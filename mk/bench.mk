# The benchmarks and the soak. docs/performance.md describes them.

BENCH = $(AS_ROOT) env PYTHONPATH=tests WEIR=$(WEIR) $(PYTHON) -B -m
BENCH_PROGRAMS := $(addprefix $(BUILD)/bench/,load serve)

.PHONY: bench soak

bench: ## Compare weir with Squid and HAProxy. B='WORD...' chooses; B=--help lists the words
	@tools/install-packages build demo bench
	@$(MAKE_PARALLEL) all $(BENCH_PROGRAMS) $(BUILD)/bench/squid $(BUILD)/bench/empty.o
	@$(BENCH) bench $(B)

soak: ## Run mixed traffic and reloads, and check that nothing grows. B='--cycles N' sets how long
	@tools/install-packages build demo
	@$(MAKE_PARALLEL) all $(BENCH_PROGRAMS)
	@$(BENCH) bench.soak $(B)

$(BENCH_PROGRAMS): $(BUILD)/bench/%: tests/bench/%.c tests/bench/exchange.h
	$(call say,CC,$<) $(CC) $(CPPFLAGS) $(WARNINGS) $(CFLAGS) -o $@ $<

$(BUILD)/bench/empty.o: tests/bench/empty.bpf.c
	$(call say,BPF,$<) $(CLANG) $(BPF_FLAGS) -c -o $@ $<

$(BUILD)/bench/squid:
	@tools/unpack-debian $(HOST_ARCH) $@-unpacked/root squid-openssl
	@cp -L $@-unpacked/root/usr/sbin/squid $@ && rm -rf $@-unpacked
