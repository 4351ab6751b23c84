"""Where negatives come from. A sampler is one module that declares a `Sampler`, and its place in this registry."""

from stream_rec.embeddings.samplers import geometric, in_batch, kernel, mixed, unsampled

SAMPLERS = (*mixed.SAMPLERS, geometric.SAMPLER, in_batch.SAMPLER, kernel.SAMPLER, unsampled.ALL, unsampled.NO_NEGATIVES)
