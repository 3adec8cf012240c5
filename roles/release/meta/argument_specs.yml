---
argument_specs:
  main:
    short_description: Read the health of the loaded nodes again, and let other runs work on them
    description: The other roles do this themselves, at the latest before the report.
    options: {}
