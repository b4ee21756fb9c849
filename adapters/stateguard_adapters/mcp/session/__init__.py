"""What a session does with each kind of request, from its arrival to its response."""
