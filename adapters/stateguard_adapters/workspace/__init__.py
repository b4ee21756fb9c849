"""Keep work that exists nowhere else before an agent's call, tell of what is gone after it, and restore it."""
