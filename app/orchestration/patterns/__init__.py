"""One pattern to a file."""
