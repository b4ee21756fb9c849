"""What only Strands has."""

import asyncio

import pytest
from strands import Agent, tool
from strands.hooks import BeforeToolCallEvent
from strands.multiagent import Swarm
from strands.vended_interventions.hitl import HumanInTheLoop

from stateguard import Misuse
from stateguard_adapters.strands import StateGuard
from tests.support.frameworks import call
from tests.support.frameworks.notes import NOTES, REFUSED, by_hand, make_notes, read, write
from tests.support.frameworks.shop import Shop, get, refund
from tests.support.frameworks.strands_chat import Scripted


def test_its_own_intervention_is_not_asked_about_a_stale_call(new_chat):
    make_notes()
    asked = []
    approver = HumanInTheLoop(allowed_tools=["read_file"], ask=lambda prompt: asked.append(prompt) or "yes")
    replies = new_chat(interventions=[approver]).say(read(), by_hand(), write(), read(), write(content="fresh\n"))
    assert REFUSED in replies[1] and NOTES.read_text() == "fresh\n"
    assert len(asked) == 1 and "fresh" in asked[0]


def test_a_tools_progress_still_streams_while_it_runs(new_chat):
    heard = asyncio.Event()

    @tool
    async def work():
        """Report, and wait until that has arrived."""
        yield "half way"
        await asyncio.wait_for(heard.wait(), 60)
        yield "all done"

    async def listen(agent):
        async for event in agent.stream_async("go"):
            if event.get("tool_stream_event", {}).get("data") == "half way":
                heard.set()

    chat = new_chat([work])
    chat.steps.append(call("work"))
    asyncio.run(listen(chat.agent))
    assert list(chat.replies.values()) == ["all done"]


def test_a_triage_agents_read_obliges_the_next_of_its_swarm(new_chat, guarded):
    shop, chat = Shop(), new_chat([], guarded=False)
    agents = [
        Agent(Scripted(chat), name=name, tools=[tool(*shop.tools(own))], plugins=[StateGuard()] * guarded)
        for name, own in (("triage", "get_order"), ("billing", "refund"))
    ]
    over = call("handoff_to_agent", agent_name="billing", message="Pay.")
    chat.steps.extend([get(), over, [], shop.colleague_refunds, refund()])
    Swarm(agents)("go")
    assert shop.refunds == (1 if guarded else 2)


def test_a_missing_private_name_is_named_with_the_release_to_install(new_chat, monkeypatch):
    agent = new_chat().agent
    agent.add_hook(lambda event: None, BeforeToolCallEvent)
    use = {"toolUseId": "call-1", "name": "read_file", "input": {"path": "notes.md"}}
    event = BeforeToolCallEvent(agent, agent.tool_registry.registry["read_file"], use, {})
    monkeypatch.delattr(agent, "_interrupt_state")
    with pytest.raises(Misuse, match=r"_interrupt_state.* install strands-agents=="):
        asyncio.run(agent.hooks.invoke_callbacks_async(event))
