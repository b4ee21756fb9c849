"""Jobs of the frameworks."""
