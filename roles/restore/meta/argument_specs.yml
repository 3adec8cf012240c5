---
argument_specs:
  main:
    short_description: Return each setting to the value first found, and remove the collection's files
    description: >-
      A setting's tag restores only that setting, and the tag `tools` removes only the toolkit and the packages that were added.
      Fails the nodes that could not be restored.
    options: {}
