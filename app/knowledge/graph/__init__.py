"""One property graph of memories, runs, the registry and code. All of it is derived, and can be made again."""
