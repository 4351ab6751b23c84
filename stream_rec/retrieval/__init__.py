"""The first stage of a query: candidate `sources`, the filters, and the FAISS index."""
