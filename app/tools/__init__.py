"""Tools that agents can call, and the rules on calling them."""
