# What the tests of `weir run` and `weir check` need beside the binary.

WEAKENED := $(shell sed -n 's/^WRAP(\(.*\));/\1/p' tests/sandbox/weakened.c)

$(BUILD)/tests/weir-weakened: $(OBJECTS) $(LLHTTP_OBJECTS) $(BUILD)/obj/tests/sandbox/weakened.o
	$(call say,LINK,$@) $(CC) $(CFLAGS) $(LDFLAGS) -static-pie -Wl,--gc-sections \
	    $(WEAKENED:%=-Wl,--wrap=%) -o $@ $^ $(LDLIBS)

$(BUILD)/tests/narrow: tests/sandbox/narrow.c
	$(call say,CC,$<) $(CLANG) --target=i386-linux-gnu $(WARNINGS) -O1 -static -nostdlib \
	    -fuse-ld=lld -Wl,--entry=begin -o $@ $<

test-programs: $(BUILD)/tests/weir-weakened $(BUILD)/tests/narrow

# Debian has no MongoDB. Where micromamba is missing too, its test is skipped.
MONGODB ?= $(BUILD)/mongodb
export MONGODB

.PHONY: mongodb
deps: mongodb
mongodb:
	@if command -v micromamba >/dev/null && \
	    ! ls $(MONGODB)/conda-meta/mongodb-$(MONGODB_VERSION)-* >/dev/null 2>&1; then \
	    echo 'Installing MongoDB $(MONGODB_VERSION) into $(MONGODB)' && \
	    micromamba create --quiet --yes --prefix $(abspath $(MONGODB)) --override-channels \
	        --channel conda-forge mongodb=$(MONGODB_VERSION); \
	fi

PYTHON_TOOLS += pymongo==$(PYMONGO_VERSION) mcp==$(MCP_VERSION) \
                mcp-server-fetch==$(MCP_SERVER_FETCH_VERSION)
