"""`bench speed` and `bench memory`."""
