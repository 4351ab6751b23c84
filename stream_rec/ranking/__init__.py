"""From candidates to a list: named `features`, the reranker that scores them, and the one ranker."""
