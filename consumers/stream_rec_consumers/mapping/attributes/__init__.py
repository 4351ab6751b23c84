"""A catalogue's other fields, as typed attributes."""
