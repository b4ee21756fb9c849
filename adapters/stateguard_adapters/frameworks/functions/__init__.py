"""The Python functions behind tools: their declarations, their arguments, their results, and calling them again."""
