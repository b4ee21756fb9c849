"""The decisions about one write. Nothing here does I/O."""
