"""What training minimises. A loss is one module that declares a `Loss`, and its place in this registry."""

from stream_rec.embeddings.losses import bpr, gramian, logistic, softmax

LOSSES = (softmax.LOSS, softmax.FULL_LOSS, bpr.LOSS, logistic.LOSS, gramian.LOSS)
