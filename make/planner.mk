# 200 faulty and 200 healthy clusters of each size from 15 to 4,096 nodes. Fails if the planner misses its target.
.PHONY: benchmark-planner
benchmark-planner: setup ## Seeded trials of pairing and blame
	.venv/bin/python tests/benchmarks/pair_planner.py
