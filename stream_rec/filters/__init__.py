"""The `where` language: its syntax, its binding to a model, and the kernels that run it."""
