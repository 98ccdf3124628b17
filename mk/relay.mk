# What the relay's tests need: a real npm registry, and the model providers' own client libraries.

VERDACCIO ?= $(BUILD)/verdaccio
export VERDACCIO

PYTHON_TOOLS += anthropic==$(ANTHROPIC_VERSION) openai==$(OPENAI_VERSION) \
                websockets==$(WEBSOCKETS_VERSION) cryptography==$(CRYPTOGRAPHY_VERSION)

.PHONY: verdaccio

deps: verdaccio
verdaccio:
	@if ! grep -qs '"version": "$(VERDACCIO_VERSION)"' \
	        $(VERDACCIO)/node_modules/verdaccio/package.json; then \
	    tools/install-packages test && \
	    echo 'Installing Verdaccio $(VERDACCIO_VERSION) into $(VERDACCIO)' && \
	    npm install --silent --prefix $(VERDACCIO) --no-package-lock --ignore-scripts --no-audit \
	        verdaccio@$(VERDACCIO_VERSION); \
	fi

test-programs: $(BUILD)/clients/Get.class

$(BUILD)/clients/Get.class: tests/clients/Get.java
	$(call say,JAVAC,$<) javac --release 17 -d $(@D) $<
