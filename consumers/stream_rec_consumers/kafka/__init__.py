"""The source behind kafka:// addresses."""
