# The binary under both its names, manual pages, completions, the systemd unit and the licences.

PREFIX ?= /usr/local

# Manual pages and packages carry the date of the commit, not of the build.
SOURCE_DATE_EPOCH := $(or $(SOURCE_DATE_EPOCH),$(shell git log -1 --format=%ct 2>/dev/null),0)
export SOURCE_DATE_EPOCH

INSTALLED := $(DESTDIR)$(PREFIX)
DOCUMENTS := $(INSTALLED)/share/doc/weir

# Where these are missing, this is not Debian, and THIRD-PARTY.md has to do.
LICENSES = $(wildcard $(LIBRARY_PACKAGES:%=$(SYSROOT)/usr/share/doc/%/copyright) \
               /usr/share/doc/node-llhttp/copyright \
               $(addprefix /usr/share/common-licenses/,Apache-2.0 GPL-2 GPL-3 LGPL-2.1 LGPL-3 MPL-2.0))

.PHONY: install uninstall

# Once the binary is built this writes nothing in the checkout, so sudo leaves no files of root's.
install: $(BUILD)/weir $(HOST_WEIR) ## Install under PREFIX (/usr/local), staged in DESTDIR
	@install -D -m 755 $(BUILD)/weir '$(INSTALLED)/bin/weir'
	@umask 022 && mkdir -p '$(INSTALLED)/sbin' '$(INSTALLED)/lib/systemd/system' && \
	    ln -sf ../bin/weir '$(INSTALLED)/sbin/egress-firewall' && \
	    sed 's|@PREFIX@|$(PREFIX)|' packaging/systemd/weir.service.in \
	        > '$(INSTALLED)/lib/systemd/system/weir.service' && \
	    PYTHONPATH=packaging $(PYTHON) -B -m reference $(HOST_WEIR) '$(INSTALLED)/share'
	@install -D -m 644 -t '$(DOCUMENTS)' LICENSE $(wildcard README.md) packaging/THIRD-PARTY.md
	@install -D -m 644 -t '$(DOCUMENTS)/docs' $(wildcard docs/*.md)
	@for file in $(LICENSES); do \
	    install -D -m 644 $$file '$(DOCUMENTS)/third-party/'$$(basename $${file%/copyright}) || exit; \
	done
	@echo 'Installed weir under $(INSTALLED)'

uninstall: ## Remove what `make install` put under PREFIX
	@cd '$(INSTALLED)' && rm -rf bin/weir sbin/egress-firewall lib/systemd/system/weir.service \
	    share/doc/weir share/man/man1/weir.1 share/man/man1/weir-*.1 \
	    share/man/man1/egress-firewall.1 share/bash-completion/completions/weir \
	    share/zsh/site-functions/_weir share/fish/vendor_completions.d/weir.fish
