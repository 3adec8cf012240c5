# All cases take over an hour on two cores. For some of them: make bench CASES="baselines reports"
.PHONY: bench
bench: setup ## The playbook's cost on up to 4,096 nodes, beside its baselines and targets
	PYTHONPATH="$(CURDIR)/collections:$(CURDIR)/tests" python tests/benchmarks/scale.py $(CASES)
