"""Items, and what the catalogue says of them."""
