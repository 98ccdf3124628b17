# The Debian package, and the checks of a release that are too slow for `make test`.

DEB       ?= $(BUILD)/weir_$(VERSION)_$(ARCH).deb
DEB_STAGE := $(DEB:.deb=.stage)

.PHONY: deb check-reproducible check-arm64

deb: $(BUILD)/weir $(HOST_WEIR) ## Build build/weir_VERSION_ARCH.deb
	@rm -rf $(DEB_STAGE)
	@umask 022 && $(MAKE) --no-print-directory install PREFIX=/usr DESTDIR=$(DEB_STAGE) > /dev/null
	@packaging/debian/build $(DEB_STAGE) $(DEB) $(VERSION) $(ARCH) '$(SYSROOT)' $(LIBRARY_PACKAGES)
	@rm -rf $(DEB_STAGE)

check-reproducible: venv ## Build two clones of HEAD, compare them, and run the main job from one
	@VENV=$(abspath $(VENV)) tests/release/reproducible

check-arm64: ## Build for arm64, and run the main job in an emulated arm64 machine
	@tools/install-packages build arm64
	@$(MAKE_PARALLEL) ARCH=arm64 BUILD=build/arm64 deb
	@tests/release/arm64 build/arm64/weir_$(VERSION)_arm64.deb
