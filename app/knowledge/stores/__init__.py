"""Where vectors are kept. A store holds ids and vectors, and no text."""
