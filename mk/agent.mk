# `weir agent`: its image, and the agents that its tests run.

.PHONY: agent-image agent-tools

ENGINE ?= docker
IMAGE  ?= weir-agent

AGENT_TOOLS ?= $(BUILD)/agent-tools
export AGENT_TOOLS

agent-image: ## Build the image for `weir agent`. ENGINE='sudo podman' or IMAGE=NAME change how
	$(ENGINE) build --file packaging/agent/Dockerfile --tag $(IMAGE) \
	    --build-arg UID=$${SUDO_UID:-$$(id -u)} .

deps test-containers: agent-tools
agent-tools:
	@packaging/agent/install-agents tool-pins.env $(AGENT_TOOLS)
