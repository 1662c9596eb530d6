"""Source code as a part of the graph. All but `repositories` runs in the graph's worker."""
