"""The orchestrator, and the patterns of several agents. Each is an operator like those of `app.flow`."""
