"""What a tool call will do to files, as far as that is known before it runs."""
