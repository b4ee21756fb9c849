"""Learn from the system which files have changed, so that a save is kept at once and a scan can spare git."""
