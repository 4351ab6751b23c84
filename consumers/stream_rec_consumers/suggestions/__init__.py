"""Finding, from a sample of messages, the mapping that reads them."""
