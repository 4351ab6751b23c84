"""The register of losses."""

from typing import Any

from stream_rec.kernels.jit import inline
from stream_rec.model.losses import bpr, gramian, logistic, softmax
from stream_rec.model.tables import Array, Tables

SOFTMAX, FULL_SOFTMAX, BPR, LOGISTIC, GRAMIAN = range(5)
CODES = {"softmax": SOFTMAX, "full-softmax": FULL_SOFTMAX, "bpr": BPR, "logistic": LOGISTIC, "gramian": GRAMIAN}


@inline
def gradients(m: Tables, clicked: Any, slots: int, out: Array) -> tuple[Any, Any]:
    """Turns the slots' scores in `out` into dL/ds_j. Gives the loss, and dL/ds_i."""
    if m.rules.loss == BPR:
        return bpr.gradients(m, clicked, slots, out)
    if m.rules.loss == LOGISTIC:
        return logistic.gradients(m, clicked, slots, out)
    if m.rules.loss == GRAMIAN:
        return gramian.gradients(clicked)
    return softmax.gradients(m, clicked, slots, out)
