.PHONY: test-toolkit test-package-managers test-cuda-toolkits
test-toolkit: setup ## cluster_tools.yml with the real toolkit for CPUs and the real apt; needs root
	pytest -n $$(nproc) --dist worksteal tests/toolkit

test-package-managers: setup ## Installing perftest with the real dnf and zypper too, killed at more moments; needs root
	SLOW_TESTS=1 pytest -n $$(nproc) --dist worksteal tests/toolkit/test_packages.py

# Downloads about 10 GB, and keeps the archives in the cache. Needs readelf.
test-cuda-toolkits: setup ## Build the real CUDA toolkits and examine them; with a GPU, also compute on it
	SLOW_TESTS=1 pytest -s tests/toolkit/test_cuda_toolkits.py
