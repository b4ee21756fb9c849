"""The checks around a tool call, one module for each kind. `invocation` chooses among them."""
