"""What a reply holds: its text as a tree, and what differs between two trees. No I/O."""
