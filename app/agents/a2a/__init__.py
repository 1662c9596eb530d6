"""The client side of A2A. Its SDK is large, so nothing imports this before it is needed."""
