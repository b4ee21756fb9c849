"""What `stateguard restore` and `stateguard undo` do with the history."""
