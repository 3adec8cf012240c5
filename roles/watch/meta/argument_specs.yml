---
argument_specs:
  main:
    short_description: Inspect nodes that may be at work, and find what is new since the last run
    description: It takes the variables of the role `inspect`.
    options: {}
