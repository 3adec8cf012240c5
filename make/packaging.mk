# AWX's own client, ansible-builder and galaxy-importer. They pin other versions than .venv, so they get their own.
PACKAGING ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gpu_cluster_readiness/packaging

$(PACKAGING)/installed: make/packaging.mk | setup
	"$(BIN)/python" -m venv "$(PACKAGING)"
	"$(PACKAGING)/bin/pip" install --quiet awxkit==24.6.1 'setuptools<81' ansible-builder==3.2.0 galaxy-importer==0.4.44
	@touch "$@"

.PHONY: test-packaging
test-packaging: $(PACKAGING)/installed ## awx import, ansible-builder and galaxy-importer on what is shipped
	PACKAGING_BIN="$(PACKAGING)/bin" pytest tests/packaging
