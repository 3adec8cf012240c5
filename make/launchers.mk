# Open MPI 5 and MPICH, which Debian 12 lacks or cannot install beside Open MPI 4. Needs root and micromamba.
.PHONY: test-other-mpi
test-other-mpi: setup .lab/mpi/openmpi .lab/mpi/mpich ## The mpirun launcher with Open MPI 5 and MPICH
	pytest extensions/molecule/hosts/tests/test_launchers.py -k other_mpi

.lab/mpi/openmpi:
	micromamba create --quiet --yes --prefix "$(abspath $@)" --channel conda-forge 'openmpi=5'

.lab/mpi/mpich:
	micromamba create --quiet --yes --prefix "$(abspath $@)" --channel conda-forge 'mpich=4'

.PHONY: test-torch-blame
test-torch-blame: setup ## torch.distributed finds a throttled and a cut link on the namespace hosts
	SLOW_TESTS=1 pytest extensions/molecule/hosts/tests/test_launchers.py -k torch_finds
