# For a node on which placing has failed, or was called off.
discard
