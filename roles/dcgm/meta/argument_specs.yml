---
argument_specs:
  main:
    short_description: Run NVIDIA's DCGM diagnostics, on request
    options:
      readiness_dcgm_level:
        description: The level of `dcgmi diag`, from seconds at 1 to hours at 4. 0 runs none. A node needs a fork meanwhile.
        type: int
        choices: [0, 1, 2, 3, 4]
        default: 0
