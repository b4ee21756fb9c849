"""Snapshots, comparison and the guard. Private: import these names from `stateguard`."""
