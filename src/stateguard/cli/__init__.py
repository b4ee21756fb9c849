"""The `stateguard` command. Only the module of the command that runs is imported."""

from __future__ import annotations

import sys

# Each module has `configure(parser)` and `run(args) -> int`.
COMMANDS = {
    "demo": "show three races, without and with the guard",
    "check": "snapshot files and folders into a ticket",
    "verify": "say whether a ticket still holds",
    "run": "verify a ticket, then run a command",
    "proxy": "guard an MCP server",
    "login": "sign in to an MCP server with OAuth",
    "logout": "delete and revoke a server's sign-in",
    "pin": "pin an MCP server's manifest in the lockfile",
    "diff": "show how servers differ from their pins",
    "approve": "accept a server's changes",
    "lint": "check the rules against a server's manifest",
    "wrap": "put the proxy in front of the servers in a client's config",
    "unwrap": "take the proxy out of a client's config",
    "hook": "guard a coding agent through its hooks",
    "status": "say what is guarded and what waits for approval",
    "restore": "bring back work that an agent destroyed",
    "undo": "take back an agent's call, or its whole turn",
    "log": "show the audit log",
    "forget": "drop a server's pins and kept content",
}


def main(argv: list[str] | None = None) -> int:
    """Run a command and return its exit status."""
    argv = sys.argv[1:] if argv is None else argv
    if argv[:1] == ["hook"]:
        # An agent waits for this before each tool call, and takes a usage error for a verdict.
        from stateguard.cli.hook import answer

        if (status := answer(argv[1:])) is not None:
            return status
    from stateguard.cli.dispatch import dispatch

    return dispatch(argv, COMMANDS)
