"""What only CrewAI has."""

import json
from pathlib import Path

import pytest
from crewai import LLM, Agent, CheckpointConfig, Crew, Task
from crewai.hooks import clear_all_global_hooks
from crewai.state.runtime import RuntimeState
from crewai.tools import BaseTool

from stateguard import Misuse
from stateguard.adapter import Recent
from stateguard_adapters.crewai import protect
from stateguard_adapters.decorators import depends
from tests.support.frameworks.notes import NOTES, REFUSED, by_hand, make_notes, read, write
from tests.support.frameworks.shop import Shop, get, refund
from tests.support.frameworks.tools import file_tools


@pytest.fixture(autouse=True)
def notes(workspace):
    make_notes()


class WriteFile(BaseTool):
    name: str = "write_file"
    description: str = "Overwrite a file."

    @depends("path", "replace", content="content")
    def _run(self, path: str, content: str) -> str:
        Path(path).write_text(content)
        return "written"


def test_a_tool_class_is_guarded_and_a_cache_does_not_keep_the_refusal_from_clearing(new_chat):
    chat = new_chat([file_tools()[0], WriteFile()], cache=True)
    replies = chat.say(read(), by_hand(), write(), read(), write())
    assert replies[1].startswith(REFUSED) and replies[2:] == ["by hand\n", "written"]


def test_a_copy_stays_protected_after_all_hooks_were_cleared(new_chat):
    chat = new_chat()
    chat.agent = chat.agent.copy()
    clear_all_global_hooks()
    assert chat.say(read(), by_hand(), write())[1].startswith(REFUSED)


def test_a_model_without_function_calling_is_guarded_too(new_chat, monkeypatch):
    chat = new_chat()

    def answer(self, messages, *_, **__):
        for step in chat.next_calls():
            return f"Thought: go on\nAction: {step.tool}\nAction Input: {json.dumps(step.arguments)}"
        return "Thought: done\nFinal Answer: done"

    monkeypatch.setattr(type(chat.agent.llm), "supports_function_calling", lambda self: False)
    monkeypatch.setattr(type(chat.agent.llm), "call", answer)
    chat.say(read(), by_hand(), write())
    assert NOTES.read_text() == "by hand\n"
    assert any(REFUSED in message["content"] for message in chat.agent.agent_executor.messages)


def test_only_agents_and_crews_can_be_protected():
    with pytest.raises(Misuse, match="not str"):
        protect("agent")


def test_one_agents_read_obliges_the_next_of_its_crew(new_chat, guarded):
    shop = Shop()
    triage, billing = (new_chat(shop.tools(name), guarded=False) for name in ("get_order", "refund"))
    billing.agent.role = "billing"
    triage.steps.append(get())
    billing.steps.extend([shop.colleague_refunds, refund()])
    agents = [triage.agent, billing.agent]
    crew = Crew(agents=agents, tasks=[Task(description="go", expected_output="done", agent=each) for each in agents])
    (protect(crew) if guarded else crew).kickoff()
    assert shop.refunds == (1 if guarded else 2)


class GetOrder(BaseTool):
    name: str = "get_order"
    description: str = "Look an order up."

    def _run(self, order_id: str) -> dict:
        return Shop().tools("get_order")[0](order_id)


class Refund(BaseTool):
    name: str = "refund"
    description: str = "Pay money back."

    def _run(self, order_id: str, cents: int) -> str:
        return Shop().tools("refund")[0](order_id, cents)


@pytest.mark.parametrize(
    ("settings", "is_a_new_process", "expected"),
    [({}, False, "3917"), ({}, True, "3917"), ({"mcp": False}, True, "`protect` again")],
    ids=["same process", "new process", "new process with unknown settings"],
)
def test_a_crew_that_comes_back_from_a_checkpoint_is_still_protected(
    new_chat, workspace, monkeypatch, settings, is_a_new_process, expected
):
    shop, chat = Shop(), new_chat([], guarded=False)
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    agent = Agent(role="agent", goal="help", backstory="none", tools=[GetOrder(), Refund()], llm="gpt-4o")
    crew = protect(
        Crew(agents=[agent], tasks=[Task(description="go", expected_output="done", agent=agent)]), **settings
    )
    saved = RuntimeState(root=[crew]).checkpoint(str(workspace / "checkpoints"))
    if is_a_new_process:
        monkeypatch.setattr("stateguard_adapters.crewai.protection._integrations", Recent())
    restored = Crew.from_checkpoint(CheckpointConfig(restore_from=saved))
    restored.agents[0].llm = chat.agent.llm
    chat.steps.extend([get(), shop.colleague_refunds, refund()])
    restored.kickoff()
    assert shop.refunds == 1 and expected in list(chat.replies.values())[-1]


@pytest.mark.parametrize("changed", [True, False], ids=["changed", "quiet"])
def test_a_crew_that_goes_on_from_a_checkpoint_on_another_machine_keeps_its_reads(
    new_chat, workspace, monkeypatch, changed
):
    shop, chat = Shop(), new_chat([], guarded=False)
    monkeypatch.setenv("OPENAI_API_KEY", "dummy")
    agent = Agent(role="agent", goal="help", backstory="none", tools=[GetOrder(), Refund()], llm=chat.agent.llm)
    look, pay = (Task(description=name, expected_output="done", agent=agent) for name in ("look", "pay"))
    chat.steps.append(get())
    (crew := protect(Crew(agents=[agent], tasks=[look]))).kickoff()
    # This is the crew as it stands between two tasks. A scripted model cannot be saved.
    crew.tasks.append(pay)
    agent.llm, agent.agent_executor = LLM("gpt-4o"), None
    saved = RuntimeState(root=[crew]).checkpoint(str(workspace / "checkpoints"))
    if changed:
        shop.colleague_refunds()
    monkeypatch.setenv("STATEGUARD_HOME", str(workspace / "another machine"))
    monkeypatch.setattr("stateguard_adapters.crewai.protection._integrations", Recent())
    restored = Crew.from_checkpoint(CheckpointConfig(restore_from=saved))
    restored.agents[0].llm = chat.agent.llm
    chat.steps.append(refund())
    restored.kickoff()
    assert shop.refunds == 1 and ("3917" in list(chat.replies.values())[-1]) == changed
