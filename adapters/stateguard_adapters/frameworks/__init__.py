"""What the decorators and the framework integrations share. Nothing in this package is public."""
