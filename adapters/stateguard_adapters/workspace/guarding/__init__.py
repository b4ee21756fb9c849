"""The steps around one call of an agent: what to refuse before it, and what to tell after it."""
