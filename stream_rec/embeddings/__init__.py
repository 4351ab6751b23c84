"""Item embeddings, and how they are trained: the encoder, `losses`, `samplers` and the step that they share."""
