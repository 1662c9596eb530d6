"""Each protocol translates requests in and events out, and holds no state."""
