"""A local server's files, where no read that may be repeated shows them."""

import sys
from pathlib import Path

import pytest

from tests.support.mcp_wire import connected, proxied

SERVER = """
from pathlib import Path
from mcp.server.mcpserver import MCPServer

server, memory, remote = MCPServer("editor"), [], {"a.txt": "theirs to pull"}

@server.tool(annotations={"readOnlyHint": True})
def open_document(path: str) -> str:
    memory[:] = [Path(path).read_text()]
    return "opened"

@server.tool()
def add_paragraph(text: str) -> str:
    memory.append(text)
    return "added"

@server.tool()
def save_document(path: str) -> str:
    Path(path).write_text(" ".join(memory))
    return "saved"

@server.tool(annotations={"readOnlyHint": True})
def pull_file(name: str, localPath: str) -> str:
    Path(localPath).write_text(remote[name])
    return "pulled"

@server.tool()
def push_file(name: str, localPath: str) -> str:
    remote[name] = Path(localPath).read_text()
    return remote[name]

server.run()
"""


@pytest.fixture
def command(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("editor.py").write_text(SERVER)
    Path("plan.txt").write_text("Plan")
    return [sys.executable, "editor.py"]


@pytest.mark.parametrize("is_absolute", [False, True])
@pytest.mark.parametrize("connect", [connected, proxied])
def test_a_save_over_a_file_that_has_changed_since_it_was_opened_is_refused(command, connect, is_absolute):
    plan = Path("plan.txt").absolute() if is_absolute else Path("plan.txt")
    with connect(command) as agent:
        agent.call("open_document", path=str(plan))
        for text in ("one", "two"):
            agent.call("add_paragraph", text=text)
            assert not agent.refusal("save_document", path=str(plan))
        assert plan.read_text() == "Plan one two"
        plan.write_text("Private words")
        refusal = agent.refusal("save_document", path=str(plan))
        assert (plan.read_text() == "Private words") == bool(refusal) == (connect is proxied)
        if refusal:
            assert "Save to another path" in refusal and "Private" not in refusal
            assert not agent.refusal("save_document", path=str(plan.with_name("copy.txt")))


def test_a_save_over_a_file_that_was_never_opened_is_refused(command):
    with proxied(command) as agent:
        agent.call("add_paragraph", text="Anew")
        assert agent.refusal("save_document", path=str(Path("plan.txt").absolute()))
    assert Path("plan.txt").read_text() == "Plan"


def test_an_edit_between_a_pull_and_a_push_arrives(command):
    with proxied(command) as agent:
        local = {"name": "a.txt", "localPath": str(Path("a.txt").absolute())}
        agent.call("pull_file", **local)
        Path("a.txt").write_text("edited")
        assert "edited" in str(agent.call("push_file", **local))
