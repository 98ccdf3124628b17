# Builds for another architecture. clang and lld are cross tools already, so all that is missing is
# a sysroot, which is unpacked from Debian's packages. The BPF objects are the same for both.

# The packages whose code is linked into the binary, besides llhttp's source.
LIBRARY_PACKAGES = $(filter %-dev,$(file < tools/packages/build.txt)) libc6-dev \
                   libgcc-$(notdir $(patsubst %/,%,$(dir $(shell $(CLANG) -print-libgcc-file-name))))-dev

ifdef CROSS
TRIPLE_amd64 := x86_64-linux-gnu
TRIPLE_arm64 := aarch64-linux-gnu
SYSROOT := $(BUILD)/sysroot

CC += --target=$(or $(TRIPLE_$(ARCH)),$(error ARCH is amd64 or arm64, not $(ARCH))) \
      --sysroot=$(SYSROOT)

$(OBJECTS) $(LLHTTP_OBJECTS): $(SYSROOT)/unpacked

$(SYSROOT)/unpacked: tools/packages/build.txt
	@tools/unpack-debian $(ARCH) $(SYSROOT) $(LIBRARY_PACKAGES) && touch $@

# The manual pages come from a binary that can run here.
HOST_WEIR := build/weir
$(HOST_WEIR): FORCE
	@$(MAKE) --no-print-directory ARCH=$(HOST_ARCH) BUILD=build $@
else
HOST_WEIR := $(BUILD)/weir
endif
