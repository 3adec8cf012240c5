---
argument_specs:
  main:
    short_description: Write the report, print the summary and fail the nodes that are not ready
    options: {}
