"""A release of a framework that has renamed a private name stops the run, and never runs unguarded."""

import contextlib
import re
from functools import partial

import pytest
from agents.run import AgentRunner
from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from deepagents.middleware import FilesystemMiddleware
from langchain_anthropic.middleware import FilesystemClaudeTextEditorMiddleware
from pydantic_ai_harness.filesystem import FileSystem

from stateguard import Misuse
from stateguard_adapters.frameworks.releases import Release
from tests.support.frameworks import call
from tests.support.frameworks.notes import NOTES, make_notes, write
from tests.support.programs import ROOT

CASES = {
    "openai_agents": [
        ("openai-agents", "agents.tool._FailureHandlingFunctionToolInvoker._get_wrapped_callable", dict, write()),
        (
            "openai-agents",
            "agents.tool._FailureHandlingFunctionToolInvoker.__agents_bind_function_tool__",
            dict,
            write(),
        ),
    ],
    "pydantic_ai": [
        ("pydantic-ai-slim", "pydantic_ai.toolsets.combined._CombinedToolsetTool", dict, write()),
        (
            "pydantic-ai-harness",
            "pydantic_ai_harness.filesystem._toolset.FileSystemToolset._safe_resolve",
            lambda: {"tools": [], "before": [FileSystem(root_dir="work")]},
            write(path="notes.md"),
        ),
    ],
    "langchain": [
        (
            "deepagents",
            "deepagents.backends.FilesystemBackend._resolve_path",
            lambda: {"tools": [], "before": [FilesystemMiddleware(backend=FilesystemBackend("work"))]},
            call("write_file", file_path="/notes.md", content="stale"),
        ),
        (
            "langchain-anthropic",
            "langchain_anthropic.middleware.anthropic_tools._StateClaudeFileToolMiddleware",
            lambda: {"tools": [], "before": [FilesystemClaudeTextEditorMiddleware(root_path="work")]},
            call("str_replace_based_edit_tool", command="create", path="/notes.md", file_text="stale"),
        ),
    ],
}


@pytest.fixture(autouse=True)
def untouched(workspace):
    make_notes()
    before = NOTES.read_text()
    yield
    assert NOTES.read_text() == before


def test_the_releases_that_the_error_recommends_are_the_ones_tested():
    pinned = (ROOT / "requirements-dev.txt").read_text() + (ROOT / "make/frameworks.mk").read_text()
    source = "".join(path.read_text() for path in (ROOT / "adapters").rglob("*.py"))
    tested = dict(re.findall(r'= Release\("([\w-]+)", "([\d.]+)"\)', source))
    assert len(tested) == 11
    assert dict(re.findall(r"([\w-]+)(?:\[\w+\])?==([\d.]+)", pinned)).items() >= tested.items()


@pytest.mark.parametrize(
    ("tested", "supported"), [("1.7.1", True), ("1.6.9", True), ("1.7.2", False), ("0.9.0", False)]
)
def test_an_older_release_or_another_series_is_an_error_at_set_up(tested, supported):
    with contextlib.nullcontext() if supported else pytest.raises(Misuse, match=f"it is 1.7.1.* langchain=={tested}"):
        Release("langchain", tested).require()


@pytest.mark.parametrize(
    ("framework", "package", "name", "options", "step"),
    [pytest.param(key, *case, id=case[1].rpartition(".")[2]) for key, cases in CASES.items() for case in cases],
)
def test_a_missing_private_name_stops_the_run(new_chat, monkeypatch, package, name, options, step):
    options = options()
    monkeypatch.delattr(name)
    with pytest.raises(Misuse, match=f"cannot guard the installed release of {package} .* install {package}=="):
        new_chat(**options).say(step)


@pytest.mark.parametrize("framework", ["openai_agents"])
def test_an_openai_run_whose_conversation_cannot_be_found_stops(new_chat, monkeypatch):
    monkeypatch.setattr(AgentRunner, "run", AgentRunner.run.__wrapped__)
    with pytest.raises(Misuse, match="which conversation it continues"):
        new_chat().say(write())


@pytest.mark.parametrize("framework", ["langchain"])
def test_sub_agents_that_cannot_be_guarded_do_not_start(new_chat, monkeypatch):
    chat = new_chat([], make=partial(create_deep_agent, backend=FilesystemBackend("work")))
    monkeypatch.delattr("deepagents.middleware.subagents._build_task_tool")
    task = call("task", description="write", subagent_type="general-purpose")
    with pytest.raises(Misuse, match="release of deepagents"):
        chat.say(task, call("write_file", file_path="/notes.md", content="stale"))
