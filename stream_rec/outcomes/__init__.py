"""What came of the lists that were shown: request ids, and the counts by placement and variant."""
