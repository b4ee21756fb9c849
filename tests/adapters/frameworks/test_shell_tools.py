"""Keep and tell around the frameworks' shell tools."""

import subprocess

import pytest

from stateguard.cli import main
from stateguard.tools import ToolGuard
from stateguard_adapters.frameworks.checked_call import CheckedCall
from stateguard_adapters.frameworks.checks.shell import ShellCheck
from stateguard_adapters.frameworks.frame import Frame
from tests.support.frameworks import call
from tests.support.frameworks.tools import file_tools
from tests.support.repositories import LOST, repository

DESTROY = "perl -e 'unlink <*.md>'"


def run_shell(command: str) -> str:
    """Run a shell command."""
    return subprocess.run(command, shell=True, capture_output=True, text=True).stdout + "done"


def persons_work(folder):
    repository(folder, {"notes.md": "one\n"})
    (folder / "notes.md").write_text("one\nby a person\n")
    return folder / "notes.md"


def is_told_and_restored(reply, file):
    assert not file.exists() and LOST in str(reply)
    return main(["restore", str(file), "--yes"]) == 0 and file.read_text() == "one\nby a person\n"


def test_a_shell_function_is_covered_and_its_own_changes_raise_no_alarm(new_chat, workspace, caplog):
    file, chat = persons_work(workspace), new_chat([*file_tools(True), run_shell])
    own = [call("write_file", path="a.txt", content="a\n"), call("run_shell", command="sed -i s/a/b/ a.txt")]
    replies = chat.say(*own, call("write_file", path="a.txt", content="c\n"), call("run_shell", command=DESTROY))
    assert "refused" not in str(replies) and is_told_and_restored(replies[-1], file)
    assert f"stateguard restore {file}" in caplog.text


@pytest.mark.parametrize("framework", ["langchain"])
@pytest.mark.parametrize("tool", ["shell", "execute"])
def test_langchains_shells_are_covered_in_their_own_folder(new_chat, workspace, tool):
    from deepagents.backends import LocalShellBackend
    from deepagents.middleware.filesystem import FilesystemMiddleware
    from langchain.agents.middleware import ShellToolMiddleware

    file = persons_work(folder := workspace / "work")
    backend = LocalShellBackend(folder, inherit_env=True)
    middleware = ShellToolMiddleware(folder) if tool == "shell" else FilesystemMiddleware(backend=backend)
    assert is_told_and_restored(new_chat([], before=[middleware], thread=None).say(call(tool, command=DESTROY)), file)


@pytest.mark.parametrize("framework", ["pydantic_ai"])
def test_the_harnesss_shell_is_covered_in_its_own_folder(new_chat, workspace):
    from pydantic_ai_harness.shell import Shell

    file = persons_work(folder := workspace / "work")
    chat = new_chat([], before=[Shell(cwd=folder)])
    assert is_told_and_restored(chat.say(call("run_command", command=DESTROY)), file)


async def test_the_openai_shell_tool_is_covered(workspace):
    from agents import Agent, RunConfig, Runner, ShellTool
    from agents.testing import ScriptedModel, assistant_message
    from openai.types.responses import ResponseFunctionShellToolCall

    from stateguard_adapters.openai_agents import protect

    file = persons_work(folder := workspace / "work")
    tool = ShellTool(executor=lambda request: run_shell(f"cd work; {request.data.action.commands[0]}"))
    fields = {"type": "shell_call", "status": "completed", "action": {"commands": [DESTROY]}}
    model = ScriptedModel([[ResponseFunctionShellToolCall(id="1", call_id="1", **fields)], [assistant_message("done")]])
    agent = protect(Agent(name="agent", model=model, tools=[tool]), root=folder)
    await Runner.run(agent, "go", run_config=RunConfig(tracing_disabled=True))
    assert is_told_and_restored(model.calls[-1].input, file)


def test_after_a_tool_that_raises_the_person_is_told_at_once_and_the_model_with_the_next_result(workspace, caplog):
    file, guard = persons_work(workspace), ToolGuard()

    def shell(turn, command):
        return CheckedCall(Frame(guard, "chat"), [ShellCheck(guard, "chat", turn, "shell", command, "")])

    def time_out():
        run_shell(DESTROY)
        raise TimeoutError

    with pytest.raises(TimeoutError):
        shell("1", DESTROY).run(time_out)
    assert "stateguard restore" in caplog.text
    (later := shell("2", "ls")).run(str)
    assert is_told_and_restored(later.note, file)
