"""A repository for a simulated agent, and the person who works in it."""

import contextlib
import io
import json
import os
import subprocess
from unittest import mock

from stateguard.cli import main
from tests.support.programs import program

LOST = "Tell the user now"


def git(folder, *arguments):
    return subprocess.run([program("git"), *arguments], cwd=folder, check=True, capture_output=True, text=True).stdout


def repository(folder, files):
    """Make a folder a repository on the branch `main`, with these files committed."""
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    git(folder, "init", "-q", "-b", "main")
    with (folder / ".git/config").open("a") as config:
        config.write("[user]\nname = a\nemail = a@example.invalid\n[gc]\nauto = 0\n")
    git(folder, "add", "-A")
    git(folder, "commit", "-qm", "start")


def command(agent, *arguments):
    """The person runs `stateguard` in the agent's project. Returns the exit status and the output."""
    with (
        mock.patch.dict(os.environ, agent.environment, clear=True),
        contextlib.chdir(agent.folder),
        contextlib.redirect_stdout(io.StringIO()) as out,
        contextlib.redirect_stderr(out),
    ):
        return main(list(map(str, arguments))), out.getvalue()


def restore(agent, *arguments):
    status, printed = command(agent, "restore", "--yes", *arguments)
    assert status == 0, printed
    return printed


def losses(agent, *options):
    return json.loads(command(agent, "restore", "--list", "--json", *options)[1])


def state(agent):
    return agent.home / ".local/state/stateguard"


def events(agent, name):
    log = state(agent) / "audit.jsonl"
    return [event for event in map(json.loads, log.read_text().splitlines()) if event["event"] == name]
