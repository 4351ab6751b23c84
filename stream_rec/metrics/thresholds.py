"""What counts as a fault. The page's verdicts and the Prometheus alerts both follow from these."""

REJECTED_SHARE = 0.01
"""Of messages: more are a fault."""
MOST_REJECTED_SHARE = 0.5
MOST_DROPPED_SHARE = 0.99
"""Rejected or ignored. Page views often outnumber clicks on a shared topic, so only ignoring nearly all is a fault."""
STRAY_REJECTED = 50
STRAY_DROPPED = 1000
"""In `COUNT_SECONDS`, up to so many are strays, which make up any share of a quiet night."""
COUNT_SECONDS = 900

LAG_SECONDS = 60
SILENCE_SECONDS = 600
"""For how long a source that reports no lag may deliver nothing."""

SCORED_CLICKS = 500
"""A hit rate over fewer is not judged."""
HIT_RATE_MARGIN = 0.02
"""Two standard errors of the live hit rate."""

FAILED_QUERY_SHARE = 0.01
UNSAVED_INTERVALS = 3
UNSAVED_GRACE_SECONDS = 300
"""Messages may wait for a snapshot for so many of its intervals, and this much longer for a slow disk."""
SNAPSHOT_FAILURE_SECONDS = 900
"""For how long a failure counts: several default intervals, so that repeated failures leave no gap."""

MEMORY_SHARE = 0.9
LOSS_SECONDS = 3600
"""For how long missed offsets and evictions count."""
