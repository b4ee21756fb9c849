"""Who made a change, and whose uncommitted work is in a version."""
