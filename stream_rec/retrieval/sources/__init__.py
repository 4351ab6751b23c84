"""Where candidates come from. A source is a module with a `CandidateSource`, and its place in this registry."""

from stream_rec.kernels.dispatch import Kernel, each_of
from stream_rec.retrieval.sources import chances, content, covisits, hot, neighbours, repeats, sampled, search

SOURCES = (
    search.SOURCE,
    chances.SOURCE,
    repeats.SOURCE,  # before the co-visits, which take the user's own pairs out
    covisits.SOURCE,
    neighbours.SERVING,
    neighbours.TRAINING,
    hot.SOURCE,
    content.SERVING,
    content.TRAINING,
    sampled.SOURCE,
)
"""In the order of their turn. `search` comes first and `sampled` last, as each records the count of candidates."""


def _gatherer(training: bool) -> Kernel:
    """Builds the routine that gathers candidates. `enter` bounds their number."""
    sources = [source for source in SOURCES if (source.in_training if training else source.in_serving)]
    proposals = [source.propose for source in sources]
    return each_of(proposals + [source.add_evidence for source in sources if source.add_evidence])


gather_for_serving, gather_for_training = _gatherer(training=False), _gatherer(training=True)
