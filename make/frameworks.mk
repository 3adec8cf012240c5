# framework_probe against real CPU builds other than PyTorch's. Each is large, so each gets its own environment in the cache.
FRAMEWORK_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gpu_cluster_readiness/frameworks
PACKAGES_paddle := paddlepaddle==3.3.1
PACKAGES_tensorflow := tensorflow-cpu==2.22.0
# MindSpore accepts NumPy 2 when it is installed, and fails with it when it runs.
PACKAGES_mindspore := mindspore==2.10.0 'numpy<2' 'scipy<1.14'

.PHONY: test-paddle test-tensorflow test-mindspore
test-paddle: ## framework_probe on Paddle's CPU build; also test-tensorflow and test-mindspore
test-paddle test-tensorflow test-mindspore: test-%: setup
	test -x "$(FRAMEWORK_CACHE)/$*/bin/pip" || "$(BIN)/python" -m venv "$(FRAMEWORK_CACHE)/$*"
	"$(FRAMEWORK_CACHE)/$*/bin/pip" install --quiet $(PACKAGES_$*)
	PROBED_FRAMEWORK=$* PROBED_PYTHON="$(FRAMEWORK_CACHE)/$*/bin/python" \
		pytest tests/unit/framework/test_real_frameworks.py
