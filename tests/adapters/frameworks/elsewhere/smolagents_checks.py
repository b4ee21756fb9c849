"""Decorated tools under smolagents, which has no integration."""

from pathlib import Path

import pytest
from smolagents import ChatMessage, CodeAgent, Model, tool

from stateguard_adapters.decorators import conversation, depends, shows

NOTES = Path("notes.md")


@tool
@shows("path")
def read_file(path: str) -> str:
    """Read a file.

    Args:
        path: Where it is.
    """
    return Path(path).read_text()


@tool
@depends("path", "replace", content="content")
def write_file(path: str, content: str) -> str:
    """Overwrite a file.

    Args:
        path: Where it is.
        content: Its new text.
    """
    Path(path).write_text(content)
    return "written"


def run(code, **options):
    """Returns the error that the model got for its code, if any."""
    replies = iter([code, "final_answer('done')"])

    class Scripted(Model):
        def generate(self, *_, **__):
            return ChatMessage("assistant", f"<code>\n{next(replies)}\n</code>")

    agent = CodeAgent([read_file, write_file], Scripted(), verbosity_level=-1, **options)
    agent.run("go")
    return str(agent.memory.steps[1].error or "")


@pytest.mark.filterwarnings("error:a guarded tool ran outside")
def test_each_conversation_keeps_its_own_ledger():
    NOTES.write_text("one\n")
    with conversation("first"):
        assert not run("read_file('notes.md')")
    with conversation("second"):
        assert not run("read_file('notes.md'); write_file('notes.md', 'two')")
    with conversation("first"):
        assert "stateguard refused" in run("write_file('notes.md', 'stale')")
    assert NOTES.read_text() == "two"


@pytest.mark.filterwarnings("error:a guarded tool ran outside")
def test_a_tool_finds_its_own_conversation_among_several_that_are_open():
    NOTES.write_text("one\n")
    with conversation("first"):
        assert not run("read_file('notes.md')")
        with conversation("second"):
            assert not run("read_file('notes.md'); write_file('notes.md', 'two')")
        assert "stateguard refused" in run("write_file('notes.md', 'stale')")
    assert NOTES.read_text() == "two"
