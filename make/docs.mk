# Too long for `make test`, which only checks that no command is left out. It installs packages with pip, and needs jq.
.PHONY: test-docs
test-docs: setup ## Run the commands of the README and the docs on simulated clusters
	pytest -n $$(nproc) --dist worksteal tests/docs
