"""What items are about: their tokens, and the items of each token."""
