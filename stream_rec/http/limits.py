"""How large a request may be. The limits on k and on lists are the ranker's."""

MAX_HEAD_BYTES = 64 * 1024
MAX_QUERY_STRING_BYTES = 32 * 1024
MAX_BODY_BYTES = 1024 * 1024
BODY_SECONDS = 10
MAX_ARRIVING_BYTES = 64 * 1024 * 1024
"""Of all the bodies that have not arrived whole."""
MAX_UNREAD_BYTES = 64 * 1024 * 1024
"""Of all the answers that their clients have not taken."""
MAX_PIPELINED_REQUESTS = 256
MAX_BATCH_USERS = 1000
MAX_BATCH_ITEMS = 100_000
"""Users times k. The library allows more, but a short request must not ask for gigabytes."""
MAX_WAITING_BATCHES = 8
