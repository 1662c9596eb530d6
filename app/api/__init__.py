"""The HTTP API, and what every route shares."""
