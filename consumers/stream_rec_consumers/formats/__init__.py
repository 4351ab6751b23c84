"""Message formats: each parses a batch of values into something that paths can be followed through."""
