"""Names mapped to validated specs, and the steps built from them."""
