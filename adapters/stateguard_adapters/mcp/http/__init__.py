"""Streamable HTTP, towards the server and towards clients. Every decision about a call is the session's."""
