"""What components are built on: declared arrays, id tables, the memory budget, eviction and stored columns."""
