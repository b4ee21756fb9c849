"""One write on its way through the guard: the reads that are repeated for it, and what the model is told."""
