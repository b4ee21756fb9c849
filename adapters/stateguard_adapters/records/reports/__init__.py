"""What `lint` and `status` say of a server and its rules."""
