# The clients that the resolver is tested with: one for each C library, and Go.

test-programs: $(addprefix $(BUILD)/clients/lookup-,glibc musl go)

$(BUILD)/clients/lookup-glibc: tests/clients/lookup.c
	$(call say,CC,$<) $(CC) $(WARNINGS) -O2 -o $@ $<

$(BUILD)/clients/lookup-musl: tests/clients/lookup.c
	$(call say,MUSL,$<) musl-gcc $(WARNINGS) -O2 -static -o $@ $<

$(BUILD)/clients/lookup-go: tests/clients/lookup.go
	$(call say,GO,$<) CGO_ENABLED=0 GOCACHE=$(abspath $(BUILD))/cache/go go build -o $@ $<
