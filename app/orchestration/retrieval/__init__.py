"""Ways to find passages and to answer from them."""
