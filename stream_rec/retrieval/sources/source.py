"""What a candidate source declares."""

from typing import NamedTuple

from stream_rec.kernels.dispatch import Kernel


class CandidateSource(NamedTuple):
    """Its kernels take `(m, s, history, request)`. The request is a `Search`, or in training the clicked item."""

    propose: Kernel
    """Calls `enter` for each of its items."""
    in_serving: bool = True
    in_training: bool = True
    add_evidence: Kernel | None = None
    """Is called once every source has proposed."""
