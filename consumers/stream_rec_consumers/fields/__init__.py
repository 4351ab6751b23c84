"""Following paths through a batch of messages or rows, a whole column at a time."""
