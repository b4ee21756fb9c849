"""The checks around one tool call. `check` says what they have in common, and `checked_call` runs them."""
