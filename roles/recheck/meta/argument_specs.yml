---
argument_specs:
  main:
    short_description: In a re-check, borrow a good node for the tests of the rails
    options:
      readiness_baseline:
        description: >-
          An earlier `report.json`, or its folder. The selected nodes are compared with it, and the nodes that `--limit`
          leaves out keep their results from it.
        type: path
      readiness_partner:
        description: >-
          The node that a re-check borrows. By default the first one that is idle, of the first three of the pool
          that passed in the baseline.
        type: str
  give_back:
    short_description: Let go of the borrowed nodes
    options: {}
