---
argument_specs:
  main:
    short_description: Start one round of collective runs
    description: The collective benchmarks include this role for each round. It refuses to run by itself.
    options:
      readiness_launcher:
        description: >-
          What starts a collective. `auto` takes `container` if an image is named, `srun` if a partition or reservation
          is, and otherwise the first that the nodes have of `mpirun`, `srun` and `torch`. Where Slurm has pyxis, an image
          runs in that under `srun`, and under `auto` on a node without Docker or Podman, or with a partition or reservation.
        type: str
        choices: [auto, mpirun, container, pyxis, srun, torch]
        default: auto
      readiness_launcher_port:
        description: The port on the management address for the private sshd, or for torch's rendezvous. It must be above 1023.
        type: int
        default: 9001
      readiness_launcher_user:
        description: >-
          The existing account that the ranks and the private sshd run as. It needs no password, shell or home folder,
          and cannot be root. The head of a group can run commands as this account on the others during a round.
        type: str
        default: nobody
      readiness_launcher_timeout_s:
        description: Seconds that one collective run may take. By default it grows with message sizes and node count.
        type: raw
      readiness_nccl_env:
        description: >-
          The site's own NCCL settings, tested and handed over. They win over discovery and over `/etc/nccl.conf`.
          A null value leaves a setting out, such as `CUDA_DEVICE_MAX_CONNECTIONS`.
        type: dict
        default: {}
      readiness_container_image:
        description: >-
          An image with the benchmark binaries, MPI and OpenSSH. It is pulled, unless an archive or URL is given.
          Its perftest serves a node that has none.
        type: str
      readiness_container_archive:
        description: A `docker save` or `podman save` archive of that image, or a `.sqsh` file for pyxis, as a path on the nodes.
        type: str
      readiness_container_url:
        description: Where the nodes download such an archive. Needs `readiness_container_checksum`.
        type: str
      readiness_container_checksum:
        description: The archive's checksum, as `sha256:` or `sha512:` and hexadecimal digits.
        type: str
      readiness_slurm_partition:
        description: The partition for srun.
        type: str
      readiness_slurm_reservation:
        description: The reservation for srun.
        type: str
      readiness_slurm_mpi:
        description: The value for `srun --mpi`.
        type: str
        default: pmix
      readiness_slurm_arguments:
        description: Further arguments for srun, such as `--account=ops`.
        type: list
        elements: str
        default: []
      readiness_slurm_submit_memlock_unlimited:
        description: States that `ulimit -l` is unlimited wherever Slurm jobs are submitted, which no node can read.
        type: bool
        default: false
      readiness_torch_device_type:
        description: What the torch launcher measures. `cpu` uses gloo, which tests TCP on the management network only.
        type: str
        choices: [accelerator, cpu]
        default: accelerator
