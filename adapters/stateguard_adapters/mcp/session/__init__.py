"""What the guard decides for one client, whatever transport carries its messages.

A transport gives each request to `Session.open`, and gets an `Exchange`. It calls `admit`, sends the request on unless
that gives a refusal, and passes the server's response through `finish`.
"""
