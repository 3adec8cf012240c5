---
argument_specs:
  main:
    short_description: Let other runs work on the nodes again
    description: Comes after the last role that changes or loads a node.
    options: {}
